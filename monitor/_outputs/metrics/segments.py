"""The series of a stream's segments, as text. There may be hundreds of thousands, which
prometheus_client takes seconds over, so they are written here a block at a time, and kept."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._config.stream import label_name
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Document, Window
from monitor._outputs.metrics.catalogue import FIGURES
from monitor._snapshot import Results


def _pair(name: str, value: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'.encode(errors="replace")


class SegmentSeries:
    def __init__(
        self, plan: Plan, results: Results, window: Window | None, alerts: list[Alert]
    ) -> None:
        self._plan = plan
        self._fields = list(map(label_name, plan.config.segment_by))
        self._methods, self._classes = plan.exported
        self.text: dict[str, list[bytes]] = {}
        """Each family's lines."""
        self._alerts(results, alerts)
        if window and len(window.segments) > 1:
            self._window(window)
        for period in plan.config.periods:
            assert results.calendar
            found = results.calendar.latest(period)
            own = [
                x for x in found if x["segment"] and tuple(x["segment"]) == plan.config.segment_by
            ]
            self._period(own, period)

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
        labels["stream"] = self._plan.name
        own = list(segments[0])
        names = sorted([*labels, *own, *(["class"] if named else [])])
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
        """They exist once they have fired."""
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

    def _window(self, window: Window) -> None:
        config = self._plan.config
        segments = list(map(self._named, window.segments[1:]))
        own = [bool(reference) for reference in window.references] or [False] * len(window.segments)
        columns = {"window_records": window.records, "pooled_reference": ~np.array(own)}
        columns |= {f"{kind}_score": scores for kind, scores in window.scores.items()}
        columns["baseline_ratio"] = window.baseline
        if config.weight_by:
            columns["window_weight"] = window.weight
        if config.format == "openai" or window.unanswered[WHOLE]:
            columns["unanswered_ratio"] = window.unanswered / window.records.clip(1)
        for name, values in columns.items():
            self._block(name, segments, values[1:])
        traffic = window.weight[1:] / (window.weight[WHOLE] or 1)
        self._block("traffic_ratio", list(map(self._keyed, segments)), traffic)
        for key in self._methods:
            found = window.estimates[key]
            bounds = () if found.bounds is None else found.bounds.transpose(2, 0, 1)
            for name, values in zip(FIGURES, (found.shares, *bounds), strict=False):
                self._block(
                    name, segments, np.where(found.solved[:, None], values, np.nan)[1:], method=key
                )

    def _period(self, found: list[Document], period: str) -> None:
        segments = [self._named(document["segment"].values()) for document in found]
        segments = [
            {"segment_period" if k == "period" else k: v for k, v in x.items()} for x in segments
        ]
        for name in ("records", "labels") if found else ():
            self._block(f"period_{name}", segments, [x[name] for x in found], period=period)
        figures = np.array([period_figures(document, self._plan) for document in found])
        for i, name in enumerate(FIGURES if found else ()):
            self._block(f"period_{name}", segments, figures[:, i], period=period)


def period_figures(document: Document, plan: Plan) -> Floats:
    """A row for each of FIGURES."""
    classes = plan.model.classes
    shares = document["estimates"].get(document["primary"], {})
    if not shares.keys() <= set(classes):  # it is from before the classes changed
        shares = {}
    bounds = document["intervals"].get(document["primary"], {}) if shares else {}
    unknown = (np.nan, np.nan)
    return np.array([[shares.get(x, np.nan), *bounds.get(x, unknown)] for x in classes]).T
