"""Figures for days, weeks and months, from the sums of their days."""

from calendar import monthrange
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from math import isnan
from zoneinfo import ZoneInfo

import numpy as np

from mlquantify.audit import surveyed
from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._clock import EPOCH
from monitor._config.stream import Period
from monitor._engine.evidence import EVIDENCE
from monitor._engine.layout import RECORDS
from monitor._engine.panes import WHOLE, Cells
from monitor._engine.plan import Plan
from monitor._engine.solving import Solution
from monitor._engine.windows import Document, by_class
from monitor._model.methods import AUDITED
from monitor._records import SegmentKey

_COUNTS = ("cc", "pcc")
"""The uncorrected methods, whose days add up exactly."""
_WEIGHT, _UNCHECKED, _DRIFTED, _FIRST_SUM = range(1, 5)
"""A day's columns after its records: its weight, and that of two kinds of evidence."""
_MOSTLY = 0.9
"""A period rests on labels when the days that have some hold this much of it."""


@lru_cache(maxsize=4096)
def day_start(day: int, zone: str) -> int:
    """Days are counted from 1970-01-01, on the local calendar."""
    midnight = (EPOCH + timedelta(days=day)).replace(tzinfo=ZoneInfo(zone))
    return (midnight - EPOCH) // timedelta(microseconds=1)


def _days_around(period: Period, day: int) -> range:
    """
    >>> _days_around("week", 0), _days_around("month", 40)
    (range(-3, 4), range(31, 59))
    """
    date = EPOCH + timedelta(days=day)
    if period == "month":
        return range(first := day - date.day + 1, first + monthrange(date.year, date.month)[1])
    return (
        range(day, day + 1) if period == "day" else range(first := day - date.weekday(), first + 7)
    )


def figures_of(records: Floats, found: Solution) -> Floats:
    """A day's estimates without labels, as rows that add."""
    weight, shares = found.weight, found.uncertainty.shares
    kinds = (found.evidence == EVIDENCE.index(name) for name in ("unchecked", "drifted"))
    counts = (
        found.estimates[key].shares if key in found.estimates else 0 * shares for key in _COUNTS
    )
    return np.column_stack(
        [
            *(records, weight, *(weight * kind for kind in kinds)),
            *(np.nan_to_num(weight[:, None] * count) for count in counts),
            found.uncertainty.sums(weight),
        ]
    )


@dataclass(frozen=True, eq=False)
class Calendar:
    """It is never changed, so any thread may read it. Its tables are by day."""

    plan: Plan
    keys: Mapping[int, SegmentKey]
    figures: Mapping[int, Cells]
    expected: Mapping[int, Cells]
    """The records chosen for review, and the weighted sums of the expected chances."""
    labels: Mapping[int, Cells]
    settled: int

    def spans(self, period: Period) -> list[range]:
        """The periods that have records, oldest first."""
        return list(dict.fromkeys(_days_around(period, day) for day in sorted(self.figures)))

    def end(self, span: range) -> int:
        return day_start(span.stop, self.plan.config.timezone)

    def latest_closed(self, period: Period) -> list[range]:
        return [span for span in self.spans(period) if self.end(span) <= self.settled][-1:]

    def all_documents(
        self, periods: Iterable[Period], last: int | None = None
    ) -> Iterator[Document]:
        for period in periods:
            for span in self.spans(period)[-(last or 0) :]:
                yield from self.documents(period, span)

    def documents(
        self, period: Period, span: range, only: SegmentKey | None = None
    ) -> Iterator[Document]:
        """One for the whole stream, then one for each segment. They are shaped like windows."""
        plan, config, classes = self.plan, self.plan.config, self.plan.model.classes
        days, k = [day for day in span if day in self.figures], len(classes)
        slots = np.unique(np.concatenate([self.figures[day].slots for day in days]))
        if only is not None:
            slots = np.array([slot for slot in slots.tolist() if self.keys[slot] in ((), only)])
        figures = _stacked(self.figures, days, slots, 0)
        expected, labels = (
            _stacked(self.expected, days, slots, 1 + k),
            _stacked(self.labels, days, slots, 3 + 7 * k),
        )
        found, labelled = self._estimate(figures, expected, labels)
        totals, zone = figures.sum(axis=0), ZoneInfo(config.timezone)
        bounds = np.stack(found.interval(config.confidence), axis=-1)
        start, end = (
            (EPOCH + timedelta(microseconds=day_start(day, config.timezone))).astimezone(zone)
            for day in (span.start, span.stop)
        )
        for row in sorted(range(len(slots)), key=lambda row: self.keys[int(slots[row])]):
            if only not in (None, segment := self.keys[int(slots[row])]):
                continue
            own, weight = totals[row], totals[row, _WEIGHT]
            solved = own[RECORDS] >= config.window.min_records and not isnan(found.shares[row, 0])
            primary = (
                (plan.ranked[0] if labelled[row] else plan.ranked_without_labels[0])
                if solved
                else None
            )
            counts = zip(_COUNTS, own[_FIRST_SUM : _FIRST_SUM + 2 * k].reshape(2, k), strict=True)
            shares = {key: x / x.sum() for key, x in counts if x.sum() > 0 and key in plan.methods}
            keys = [primary, *([AUDITED] if labelled[row] else [])] if primary else []
            shares = shares | dict.fromkeys(keys, found.shares[row]) if solved else {}
            ends = np.column_stack([found.shares[row], bounds[row]])
            yield {
                "stream": plan.name,
                "segment": plan.named(segment),
                "period": period,
                "start": start.isoformat().replace("+00:00", "Z"),
                "end": end.isoformat().replace("+00:00", "Z"),
                "open": self.end(span) > self.settled,
                "days": int(np.count_nonzero(figures[:, WHOLE, RECORDS])),
                "records": int(own[RECORDS]),
                **({"weight": float(weight)} if config.weight_by else {}),
                "labels": round(labels[:, row, 0].sum()),
                "chosen": round(expected[:, row, 0].sum()),
                "primary": primary,
                "evidence": _evidence(own, labelled[row]),
                "estimates": {key: by_class(classes, x) for key, x in shares.items()},
                "intervals": {key: by_class(classes, bounds[row]) for key in keys},
                "counts": by_class(classes, weight * ends) if solved else None,
                "baseline": None,
                "alerts": [],
            }

    def _estimate(
        self, figures: Floats, expected: Floats, labels: Floats
    ) -> tuple[Uncertainty, Floats]:
        """The days that have labels go by those. It also gives their weight, where they do."""
        sums = figures[..., _FIRST_SUM + 2 * len(self.plan.model.classes) :]
        sampled = (labels[:, WHOLE, 0] > 0.5) & (labels[:, WHOLE, 1] > 0)
        audit, chances = self.plan.config.audit, expected[sampled, :, 1:]
        if not (sampled.any() and audit):
            return Uncertainty.of_sums(sums.sum(axis=0)), np.zeros(sums.shape[1])
        expansions = chances[:, WHOLE].sum(axis=1) / labels[sampled, WHOLE, 1]
        guess, (records, weight) = (
            chances.sum(axis=0) + 1e-100,
            figures[sampled, :, :2].sum(axis=0).T,
        )
        found = surveyed(
            labels[sampled], expansions, guess / guess.sum(axis=1)[:, None], records.clip(1)
        )
        enough = labels[sampled, :, 0].sum(axis=0) > audit.min_labels - 0.5
        own = np.where(enough[:, None], found.sums(weight), sums[sampled].sum(axis=0))
        return Uncertainty.of_sums(own + sums[~sampled].sum(axis=0)), weight * enough


def _stacked(table: Mapping[int, Cells], days: list[int], slots: Ints, width: int) -> Floats:
    return np.stack(
        [table[d].of(slots) if d in table else np.zeros((len(slots), width)) for d in days]
    )


def _evidence(totals: Floats, labelled: float) -> str:
    if labelled > _MOSTLY * totals[_WEIGHT]:
        return "labels"
    if 2 * totals[_UNCHECKED] >= totals[_WEIGHT]:
        return "unchecked"
    return "drifted" if totals[_DRIFTED] > (1 - _MOSTLY) * totals[_WEIGHT] else "scores"
