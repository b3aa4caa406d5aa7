"""Writes the files that follow from the code: ./dev python -m tools.generate"""

import textwrap
from pathlib import Path

from monitor._outputs.metrics.catalogue import FAMILIES, OF_UPDATE, OWN, full_names
from tools import dashboard

ROOT = Path(__file__).parents[1]
_RULES = """\
# Generated from ../prometheus/rules.yml by tools/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: prevalence-monitor
  labels: {release: kube-prometheus-stack} # the name of that chart's Helm release
spec:
"""
_SEVERITIES = {"page": "critical", "ticket": "warning"}
"""For each of our severities, one that kube-prometheus-stack's Alertmanager routes."""


def kubernetes_rules() -> str:
    text = (ROOT / "config/prometheus/rules.yml").read_text()
    for plain, routed in _SEVERITIES.items():
        text = text.replace(f"severity: {plain}", f"severity: {routed}")
    return _RULES + textwrap.indent(text[text.index("groups:") :], "  ")


def metrics_page() -> str:
    """The page's own text, and then the table."""
    text = (ROOT / "docs/metrics.md").read_text(encoding="utf-8").partition("| name |")[0]
    rows = ["| name | type | labels | segments | meaning |", "|---|---|---|---|---|"]
    names = full_names()
    for name, family in (FAMILIES | OWN | OF_UPDATE).items():
        whole = name not in FAMILIES or f"prevalence_{name}" in names
        full = f"prevalence_{name}" if whole else f"prevalence_segment_{name}"
        segments = ""
        if family.per_segment:
            segments = "yes" if whole else "only"
        cells = (f"`{full}`", family.kind, ", ".join(family.labels), segments, family.help)
        rows.append(f"| {' | '.join(cells)} |")
    return text + "\n".join(rows) + "\n"


GENERATED = {
    "config/grafana/dashboards/prevalence.json": dashboard.build,
    "config/kubernetes/rules.yml": kubernetes_rules,
    "docs/metrics.md": metrics_page,
}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        (ROOT / path).write_text(make(), encoding="utf-8")
