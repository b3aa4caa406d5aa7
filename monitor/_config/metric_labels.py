"""The Prometheus labels that a config gives a stream: its segment fields, and its own."""

import re
from collections.abc import Iterable

from monitor._base.errors import quoted

_TAKEN_FROM_SEGMENTS = {
    *("stream", "method", "class", "kind", "direction", "job", "instance", "alertname"),
    *("le", "quantile", "severity", "segment_key"),
}
_OF_METRICS = {
    *("segment", "where", "version", "sign", "figure", "question", "finding", "text", "evidence"),
    *("period", "skipped", "reviewer", "answer", "outcome", "reason", "fingerprint", "code"),
    *("file", "python", "alertstate"),
}
_OF_TARGETS = {"namespace", "service", "pod", "container", "endpoint", "node", "replica"}
"""Prometheus would rename ours. The rules also drop those in which replicas differ."""
_LONGEST_VALUE = 200


def label_name(field: str) -> str:
    """The Prometheus label for a segment field.

    >>> label_name("user.country"), label_name("class"), label_name("2fa")
    ('user_country', 'segment_class', 'segment_2fa')
    """
    name = re.sub(r"[^a-zA-Z0-9_]", "_", field)
    return f"segment_{name}" if name in _TAKEN_FROM_SEGMENTS or not name[:1].isalpha() else name


def check_metric_labels(labels: dict[str, str], segment_by: Iterable[str] = ()) -> dict[str, str]:
    of_segments = set(map(label_name, segment_by))
    for name, value in labels.items():
        if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_]*", name):
            raise ValueError(f"{quoted(name)} is no label's name; use letters, digits and _")
        if name in _TAKEN_FROM_SEGMENTS | _OF_METRICS or name.startswith("segment_"):
            raise ValueError(f"the monitor's metrics use {name!r}; choose a name such as team")
        if name in _OF_TARGETS or name.startswith("exported_"):
            raise ValueError(f"Prometheus gives targets {name!r}; choose a name such as team")
        if name in of_segments:
            raise ValueError(f"{name!r} is also in segment_by; choose another name")
        if not (0 < len(value) <= _LONGEST_VALUE and value.isprintable()):
            raise ValueError(f"{name} needs one line of 1 to {_LONGEST_VALUE} characters")
    return labels
