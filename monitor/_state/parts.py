"""What is stored of a live stream, and where each value lives in it.

The names on the left, and the fields of the types on the right, are the file format.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np

from monitor._alerts.board import Alert, Subject
from monitor._engine.table import Table
from monitor._records.batch import SegmentKey
from monitor._state import codec
from monitor._stream import Rejection
from monitor._views.history import Happening

Part = Mapping[str, tuple[str, Any]]
"""Each value's path and type. Arrays and plain numbers have the type Any."""

_ENGINE = "stream.engine"
_ALERTS = f"{_ENGINE}.alerts"
_LEVEL = "weight mean panes powers powers_weight block_records block last_block squares samples"
_TEST = "statistic cusum onset records excess"


def _plain(name: str, path: str, attributes: str) -> Part:
    return {f"{name}.{each}": (f"{path}.{each}", Any) for each in attributes.split()}


def _detector(reads: str) -> Part:
    path = f"{_ALERTS}.change.detectors.{reads}"
    return {
        **_plain(f"level.{reads}", f"{path}.level", f"{_LEVEL} burstiness"),
        **_plain(f"test.{reads}", f"{path}.test", _TEST),
        f"river.{reads}": (f"{path}.river.inputs", dict[tuple[int, int], list[float]]),
    }


COUNTERS: Part = {
    "accepted": ("stream.accepted", Any),
    "rejected": ("stream.rejected", Any),
    "rejections": ("stream.recent", list[Rejection]),
    "labels": ("labels", Any),
    "last_record": ("last_record", Any),
    "duplicates": ("duplicates", Any),
    "resets": ("resets", Any),
    "commits": ("commits", Any),
    "positions": ("positions", Any),
    "overflowed": (f"{_ENGINE}.slots.overflowed", Any),
}
"""These outlive a change of model or window."""

HEAD: Part = {
    **_plain("timeline", f"{_ENGINE}.timeline", "seen newest highest leaping"),
    **_plain("rule", "stream", "rule_differs decided departures"),
    "watermarks": ("watermarks.highs", Any),
    "lag": (f"{_ENGINE}.lag.state", Any),
    "segments": (f"{_ENGINE}.slots.keys", dict[int, SegmentKey]),
    "segments.last_pane": (f"{_ENGINE}.slots.last_pane", Any),
    "ledger.ends": (f"{_ENGINE}.auditor.ledger.ends", Any),
}
"""These can change with any record; the rest only when a pane closes, or on command."""

STEP: Part = {
    "last_closed": (f"{_ENGINE}.last_closed", tuple[int, int] | None),
    "next_pane": (f"{_ENGINE}.panes.next", Any),
    "trend": (f"{_ENGINE}.trend.state", Any),
    "ledger.closed": (f"{_ENGINE}.auditor.ledger.closed", Any),
    "audit_biased": (f"{_ENGINE}.auditor.check.biased", Any),
    **_plain("budget", f"{_ALERTS}.budget", "records elapsed last_time"),
    "alerts": (f"{_ALERTS}.board.alerts", dict[Subject, Alert]),
    "alert_totals": (f"{_ALERTS}.board.totals", dict[tuple[Subject, SegmentKey, str], int]),
    "shift": (f"{_ALERTS}.shift.firing", Any),
    "misfit": (f"{_ALERTS}.misfit.firing", Any),
    "change": (f"{_ALERTS}.change.remaining", dict[Subject, int]),
    "change.held": ("held", dict[Subject, tuple[Alert, int]]),
    "happenings": ("history.happenings", list[Happening]),
    **_detector("proba"),
    **_detector("pred"),
    **_detector("features"),
}

BASELINES: Part = {
    **_plain("baselines", f"{_ALERTS}.baselines", "centre variance measured carried sums steps"),
    "baselines.waiting": (f"{_ALERTS}.baselines.waiting", dict[SegmentKey, tuple[Any, Any]]),
}

_TABLES = {
    "open": f"{_ENGINE}.panes.open",
    "closed": f"{_ENGINE}.panes.closed",
    "labels.panes": f"{_ENGINE}.auditor.ledger.panes",
    "labels.periods": f"{_ENGINE}.auditor.ledger.periods",
    "randomness.stream": f"{_ENGINE}.auditor.check.stream",
    "randomness.labelled": f"{_ENGINE}.auditor.check.labelled",
    "history.whole": "history.whole",
    "history.segments": "history.segments",
}


def _follow(root: Any, names: list[str]) -> Any:
    """None where a stream has no such component."""

    def child(owner: Any, name: str) -> Any:
        if owner is None:
            return None
        return owner.get(name) if isinstance(owner, dict) else getattr(owner, name)

    return reduce(child, names, root)


class Bound:
    """A part, found in one stream."""

    def __init__(self, part: Part, root: Any) -> None:
        self._places = {}
        for name, (path, kind) in part.items():
            *owners, attribute = path.split(".")
            if (owner := _follow(root, owners)) is not None:
                self._places[name] = (owner, attribute, kind)

    def dump(self) -> dict[str, Any]:
        return {name: getattr(owner, key) for name, (owner, key, _) in self._places.items()}

    def load(self, stored: Mapping[str, Any]) -> None:
        """Arrays with a row for each slot may have grown since they were stored."""
        for name in self._places.keys() & stored.keys():
            owner, attribute, kind = self._places[name]
            value, current = codec.typed(stored[name], kind), getattr(owner, attribute)
            if isinstance(current, np.ndarray):
                current[: len(value)] = value
            elif isinstance(current, dict):
                current.clear()
                dict.update(current, value)
            elif isinstance(current, deque):
                current.extend(value)
            else:
                setattr(owner, attribute, value)


def tables(root: Any) -> Iterator[tuple[str, Table]]:
    for name, path in _TABLES.items():
        if (table := _follow(root, path.split("."))) is not None:
            yield name, table
