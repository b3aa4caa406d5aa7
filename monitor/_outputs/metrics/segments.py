"""The series of a stream's segments, as text. There may be hundreds of thousands, which
prometheus_client takes seconds over, so they are written here a block at a time, and kept."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._config.metric_labels import label_name
from monitor._config.stream import StreamConfig
from monitor._data.alerts import Alert
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._outputs.metrics.catalogue import FIGURES
from monitor._plan.plan import Plan
from monitor._stream.snapshot import Results


@lru_cache(maxsize=1 << 14)
def _pair(name: str, value: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'.encode(errors="replace")


class SegmentSeries:
    def __init__(
        self, plan: Plan, results: Results, window: Figures | None, alerts: list[Alert]
    ) -> None:
        self._plan = plan
        self._fields = list(map(label_name, plan.config.segment_by))
        self._methods, self._classes = plan.exported
        self.text: dict[str, list[bytes]] = {}
        """Each family's lines."""
        self._alerts(results, alerts)
        if window and len(window.segments) > 1:
            self._window(window)
        for kind, figures in results.periods.latest.items() if results.periods else ():
            self._period(figures, kind)

    def _block(
        self, name: str, segments: Sequence[Mapping[str, str]], values: Any, **labels: str
    ) -> None:
        """``values`` has a row for each segment, and perhaps a column for each class. NaN is
        left out."""
        values = np.asarray(values, dtype=float).reshape(len(segments), -1)
        named = [self._plan.model.classes[c] for c in self._classes] if values.shape[1] > 1 else []
        values = values[:, self._classes] if values.shape[1] > 1 else values
        if not (present := np.isfinite(values).ravel()).any():
            return
        # Labels are in order of name, as everywhere else.
        labels |= {"stream": self._plan.name, **self._plan.config.metric_labels}
        names = sorted([*labels, *segments[0], *(["class"] if named else [])])
        at = names.index("class") if named else len(names)
        fixed = {key: _pair(key, x) for key, x in labels.items()}
        start = f"prevalence_segment_{name}{{".encode()
        classes = [_pair("class", x) for x in named] or [b""]
        numbers = iter(msgspec.json.encode(values.ravel().tolist())[1:-1].split(b","))
        lines = []
        for segment in segments:
            pairs = [fixed.get(key) or _pair(key, segment.get(key, "")) for key in names]
            before = start + b",".join([*pairs[:at], b""] if named else pairs)
            after = b",".join([b"", *pairs[at + 1 :]]) + b"} "
            lines += [
                b"%b%b%b%b\n" % (before, x, after, n)
                for x, n in zip(classes, numbers, strict=False)
            ]
        self.text.setdefault(name, []).append(b"".join(compress(lines, present.tolist())))

    def _named(self, segment: Iterable[str]) -> dict[str, str]:
        return dict(zip(self._fields, segment, strict=True))

    def _alerts(self, results: Results, alerts: list[Alert]) -> None:
        """Add the alerts' series, which exist once they have fired."""
        firing = {(a.subject[1:], a.method, a.segment) for a in alerts if a.segment}
        totals = {
            (s[1:], method, key): n for (s, key, method), n in results.alert_totals.items() if key
        }
        rows = dict.fromkeys(firing, 0) | totals
        places = []
        for (kind, name, direction), method, key in rows:
            places.append(
                self._named(key)
                | {"kind": kind, "class": name, "direction": direction, "method": method}
            )
        if rows:
            self._block("alerts_total", places, list(rows.values()))
            self._block("alert", list(map(self._keyed, places)), [row in firing for row in rows])

    def _keyed(self, labels: dict[str, str]) -> dict[str, str]:
        """Alertmanager and Grafana need one label that names any segment."""
        return labels | {
            "segment_key": ",".join(f"{field}={labels[field]}" for field in self._fields)
        }

    def _window(self, window: Figures) -> None:
        config = self._plan.config
        segments = list(map(self._named, window.segments[1:]))
        is_pooled = np.ones(len(window.segments), dtype=bool)
        is_pooled = is_pooled if window.own_reference is None else ~window.own_reference
        columns = {"window_records": window.records, "pooled_reference": is_pooled}
        columns |= {f"{kind}_score": scores for kind, scores in window.scores.items()}
        columns["baseline_ratio"] = window.baseline
        if config.weight_by:
            columns["window_weight"] = window.weight
        if (unanswered := unanswered_parts(window, config)) is not None:
            columns["unanswered_ratio"] = unanswered
        for name, values in columns.items():
            self._block(name, segments, values[1:])
        traffic = window.weight[1:] / (window.weight[WHOLE] or 1)
        self._block("traffic_ratio", list(map(self._keyed, segments)), traffic)
        for key in self._methods:
            estimate = window.estimates[key]
            bounds = () if estimate.bounds is None else estimate.bounds.transpose(2, 0, 1)
            for name, values in zip(FIGURES, (estimate.shares, *bounds), strict=False):
                self._block(name, segments, values[1:], method=key)

    def _period(self, figures: Figures, kind: str) -> None:
        assert figures.period
        segment_by = self._plan.config.segment_by
        rows = [row for row in figures.in_order()[1:] if figures.fields[row] == segment_by]
        if not rows:
            return
        fields = ["segment_period" if field == "period" else field for field in self._fields]
        segments = [dict(zip(fields, figures.segments[row], strict=True)) for row in rows]
        self._block("period_records", segments, figures.records[rows], period=kind)
        self._block("period_labels", segments, figures.period.labels[rows].round(), period=kind)
        shares = np.array([period_shares(figures, row, self._plan.model.classes) for row in rows])
        for i, name in enumerate(FIGURES):
            self._block(f"period_{name}", segments, shares[:, i], period=kind)


def period_shares(figures: Figures, row: int, classes: tuple[str, ...]) -> Floats:
    """A row for each of FIGURES, by today's classes. The period may be from before those."""
    triples = dict(zip(figures.classes, figures.headline(row)[:3].T, strict=True))
    if not (figures.index.is_multi_label or triples.keys() <= set(classes)):
        triples = {}
    return np.array([triples.get(name, [np.nan] * 3) for name in classes]).T


def unanswered_parts(window: Figures, config: StreamConfig) -> Floats | None:
    """A language model's stream has these series even while it answers every record."""
    if window.unanswered is None and config.format == "openai":
        return np.zeros(len(window.segments))
    return window.unanswered
