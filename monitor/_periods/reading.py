"""A stream's periods as they stood at one moment. Any thread may read it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from monitor._config.stream import AuditConfig, Period
from monitor._data.figures import Figures
from monitor._data.periods import SolvedPeriod, Terms
from monitor._model.methods import AUDITED, BLEND
from monitor._model.model import Model
from monitor._periods.calendar import PERIODS, Calendar, days_between
from monitor._periods.days import Days
from monitor._periods.figures import period_figures
from monitor._periods.labelled import labelled
from monitor._periods.scored import scored
from monitor._plan.plan import Plan


class Mark(NamedTuple):
    """It differs whenever a closed period's figures may."""

    end: int
    revision: int
    is_final: bool


@dataclass(frozen=True, eq=False)
class PeriodReader:
    plan: Plan
    calendar: Calendar
    days: Days
    models: Mapping[str, Model]
    closed: Mapping[Period, Mapping[int, SolvedPeriod]]
    """By their first days."""
    gaps: tuple[tuple[int, int], ...]
    final_before: int
    newest: int
    """Periods that end by this time have closed."""

    def spans(self, period: Period) -> list[range]:
        """The periods that have records, oldest first."""
        return self._spans[period]

    @cached_property
    def _spans(self) -> dict[Period, list[range]]:
        by_kind = {}
        for period in PERIODS:
            closed = [solved.span for solved in self.closed[period].values()]
            others = self.days.counts.keys() - {day for span in closed for day in span}
            spans = {*closed, *(self.calendar.around(period, day, closed) for day in others)}
            by_kind[period] = sorted(spans, key=lambda span: span.start)
        return by_kind

    @property
    def segment_fields(self) -> list[str]:
        """Today's, and then any that only earlier periods have."""
        earlier = (name for fields, _ in self.days.segments.values() for name in fields)
        return list(dict.fromkeys([*self.plan.config.segment_by, *earlier]))

    def chosen(
        self, periods: Iterable[Period], last: int | None = None, days: range | None = None
    ) -> Iterator[tuple[Period, range]]:
        """The ``last`` few of each kind that start on one of ``days``."""
        days = days or days_between()
        for period in periods:
            spans = [span for span in self.spans(period) if span.start in days]
            yield from ((period, span) for span in spans[-(last or 0) :])

    def figures(self, kind: Period, span: range) -> Figures:
        """A closed period as it was published, or an open one as it stands."""
        period = self.closed[kind].get(span.start) or self.solved(kind, span)
        is_final = not period.is_open and span.stop <= self.final_before
        return period_figures(self.plan.name, period, is_final)

    @cached_property
    def latest(self) -> dict[Period, Figures]:
        """Of each kind that the stream keeps, the last that has closed."""
        kinds = (kind for kind in self.plan.config.periods if self.closed[kind])
        return {x: self.figures(x, self.closed[x][max(self.closed[x])].span) for x in kinds}

    def marks(self) -> dict[tuple[Period, range], Mark]:
        """One for each closed period."""
        return {
            (kind, x.span): Mark(x.end_time, x.revision, x.stop <= self.final_before)
            for kind in self.plan.config.periods
            for _, x in sorted(self.closed[kind].items())
        }

    def solved(self, kind: str, span: range, terms: Terms | None = None) -> SolvedPeriod:
        """Solve some days from their sums as they stand."""
        terms = terms or self._terms
        by_scores = scored(self.plan, self.models, self.days, span)
        start = self.calendar.start(span.start)
        end = self.calendar.start(span.stop)
        missed = sum(max(min(b, end) - max(a, start), 0) for a, b in self.gaps)
        return SolvedPeriod(
            kind=kind,
            first=span.start,
            stop=span.stop,
            start=self.calendar.text(span.start),
            end=self.calendar.text(span.stop),
            end_time=end,
            timezone=self.calendar.zone_of(span.stop),
            days=len(self.days.within(span)),
            covers=1 - missed / max(end - start, 1),
            terms=terms,
            scored=by_scores,
            labelled=labelled(self.days, span, by_scores, terms),
        )

    @property
    def _terms(self) -> Terms:
        config = self.plan.config
        return Terms(
            classes=self.plan.model.classes,
            is_multi_label=self.plan.index.is_multi_label,
            is_by_amount=bool(config.weight_by),
            confidence=config.confidence,
            min_records=config.window.min_records,
            min_labels=(config.audit or AuditConfig()).min_labels,
            labelled_methods=(BLEND, AUDITED) if BLEND in self.plan.methods else (AUDITED,),
        )
