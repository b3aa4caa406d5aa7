"""Writes the files that follow from the code: ./dev python -m tools.generate"""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tools import dashboard, references

ROOT = Path(__file__).parents[1]
_MARK = "<!-- tools/generate.py writes the rest -->"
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


def page(path: str, tables: Callable[[], Iterator[str]]) -> str:
    """The page's own text, and then what is generated."""
    text = (ROOT / path).read_text(encoding="utf-8").partition(_MARK)[0]
    return "\n\n".join([text + _MARK, *tables()]) + "\n"


GENERATED: dict[str, Callable[[], str]] = {
    "config/grafana/dashboards/prevalence.json": dashboard.build,
    "config/kubernetes/rules.yml": kubernetes_rules,
    "docs/commands.md": partial(page, "docs/commands.md", references.commands),
    "docs/configuration.md": partial(page, "docs/configuration.md", references.config_keys),
    "docs/metrics.md": partial(page, "docs/metrics.md", references.metrics),
}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        (ROOT / path).write_text(make(), encoding="utf-8")
