"""A stream's periods as they stood at one moment. Any thread may read it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import msgspec

from monitor._base.errors import InputError
from monitor._config.stream import AuditConfig, Period
from monitor._data.faults import Reason
from monitor._data.figures import Figures
from monitor._data.periods import PeriodPart, SolvedPeriod, Terms
from monitor._model.methods import AUDITED, BLEND
from monitor._model.model import Model
from monitor._periods.calendar import PERIODS, Calendar, date_of, days_between
from monitor._periods.days import Days, ModelTally
from monitor._periods.figures import period_figures
from monitor._periods.gaps import Coverage
from monitor._periods.labelled import labelled
from monitor._periods.left_out import LOST, OTHER_CLASSES
from monitor._periods.regrouping import largest, pooled
from monitor._periods.scored import scored
from monitor._plan.plan import Plan


class Mark(NamedTuple):
    """It differs whenever a closed period's figures may."""

    end: int
    revision: int
    is_final: bool
    left_out: int


@dataclass(frozen=True, eq=False)
class PeriodReader:
    plan: Plan
    calendar: Calendar
    days: Sequence[Days]
    """For each basis that the stream has had."""
    models: Mapping[str, Model]
    closed: Mapping[Period, Mapping[int, SolvedPeriod]]
    """By their first days."""
    coverage: Coverage
    left_out: Mapping[int, Mapping[str, int]]
    before_restore: Mapping[int, int]
    """These two are by day."""
    dropped_before: int
    """Of the days before this one, only the closed periods are left."""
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
            counted = {day for days in self.days for day in days.counts}
            others = counted - {day for span in closed for day in span}
            spans = {*closed, *(self.calendar.around(period, day, closed) for day in others)}
            by_kind[period] = sorted(spans, key=lambda span: span.start)
        return by_kind

    @property
    def versions(self) -> list[str]:
        return list(dict.fromkeys(name for days in self.days for name in days.version_slots))

    def within(self, span: range) -> list[int]:
        """Those of its days that have records."""
        return [day for day in span if any(day in days.counts for days in self.days)]

    def tallies_within(self, span: range) -> list[ModelTally]:
        return [tally for days in self.days for tally in days.tallies_within(span)]

    @cached_property
    def segment_fields(self) -> list[str]:
        """Today's, and then any that only earlier periods have."""
        segments = [segment for days in self.days for segment in days.segments.values()]
        for period in (x for closed in self.closed.values() for x in closed.values()):
            if period.first < self.dropped_before or period.is_final:
                segments += chain.from_iterable(part.scored.segments for part in period.parts)
        earlier = (
            name for fields in dict.fromkeys(fields for fields, _ in segments) for name in fields
        )
        return list(dict.fromkeys([*self.plan.config.segment_by, *earlier]))

    def chosen(
        self, periods: Iterable[Period], last: int | None = None, days: range | None = None
    ) -> Iterator[tuple[Period, range]]:
        """The ``last`` few of each kind that start on one of ``days``."""
        days = days or days_between()
        for period in periods:
            spans = [span for span in self.spans(period) if span.start in days]
            yield from ((period, span) for span in spans[-(last or 0) :])

    def starting(self, kind: Period, day: int) -> range:
        """The period that starts on this day."""
        span = next((span for span in self.spans(kind) if day in span), None)
        if span is None:
            raise InputError(f"no {kind} with records starts on {date_of(day)}")
        if span.start != day:
            raise InputError(
                f"no {kind} starts on {date_of(day)}. The one that has that day starts on "
                f"{date_of(span.start)}."
            )
        return span

    def figures(self, kind: Period, span: range) -> Figures:
        """A closed period as it was published, or an open one as it stands."""
        return self.figures_of(self.closed[kind].get(span.start) or self.solved(kind, span))

    def figures_of(self, period: SolvedPeriod) -> Figures:
        return period_figures(self.plan.name, period, self.left_out_of(period))

    def left_out_of(self, period: SolvedPeriod) -> dict[str, int]:
        """A final period's goes on growing, as records come too late for it."""
        left_out = Counter(period.left_out) | Counter(period.left_out_since)
        if not period.is_final or period.first < self.dropped_before:
            return dict(left_out)
        counted = sum(days.records(period.span) for days in self.days)
        since = counted - period.records - period.left_out.get(OTHER_CLASSES, 0)
        of_days = self._left_out(period.span, lost=False) + Counter(
            {Reason.LATE.value: max(since, 0)}
        )
        return dict(left_out | of_days)

    def _left_out(self, span: range, lost: bool = True) -> Counter[str]:
        left_out = sum(
            (Counter(self.left_out[day]) for day in span if day in self.left_out), Counter[str]()
        )
        for day in self.before_restore.keys() & span if lost else ():
            counted = sum(days.records(range(day, day + 1)) for days in self.days)
            left_out += Counter({LOST: max(self.before_restore[day] - counted, 0)})
        return left_out

    @cached_property
    def latest(self) -> dict[Period, Figures]:
        """Of each kind that the stream keeps, the last that has closed."""
        kinds = (kind for kind in self.plan.config.periods if self.closed[kind])
        return {x: self.figures(x, self.closed[x][max(self.closed[x])].span) for x in kinds}

    def marks(self) -> dict[tuple[Period, range], Mark]:
        """One for each closed period."""
        return {
            (kind, x.span): Mark(
                x.end_time, x.revision, x.is_final, sum(self.left_out_of(x).values())
            )
            for kind in self.plan.config.periods
            for _, x in sorted(self.closed[kind].items())
        }

    def solved(self, kind: str, span: range, terms: Terms | None = None) -> SolvedPeriod:
        """Solve some days from their sums as they stand. Where their classes changed, those that
        most of the records had are kept."""
        present = sorted((x for x in self.days if x.within(span)), key=lambda x: -x.records(span))
        groups = ([x for x in present if x.basis.is_like(days.basis)] for days in present)
        alike = max(groups, key=lambda group: sum(days.records(span) for days in group))
        records = sum(days.records(span) for days in alike)
        others = sum(days.records(span) for days in present) - records
        start = self.calendar.start(span.start)
        end = self.calendar.start(span.stop)
        gap = self.coverage.gap(start, end, self.newest, records + others)
        left_out = self._left_out(span) + Counter({OTHER_CLASSES: others})
        return SolvedPeriod(
            kind=kind,
            first=span.start,
            stop=span.stop,
            start=self.calendar.text(span.start),
            end=self.calendar.text(span.stop),
            end_time=end,
            timezone=self.calendar.zone_of(span.stop),
            days=len(self.within(span)),
            covers=self.coverage.since_began(start, end) * (1 - gap),
            missing=max(gap, left_out.total() / max(left_out.total() + records, 1)),
            left_out=dict(left_out),
            parts=[self._part(days, span, terms or self._terms) for days in alike],
        )

    def _part(self, days: Days, span: range, terms: Terms) -> PeriodPart:
        days = pooled(days, span, largest(days, span, self.plan.config.max_segments))
        terms = msgspec.structs.replace(terms, basis=days.basis)
        by_scores = scored(self.plan, self.models, days, span)
        return PeriodPart(terms, by_scores, labelled(days, span, by_scores, terms))

    def relabelled(self, period: SolvedPeriod) -> SolvedPeriod:
        """The same period with the labels as they stand."""
        by_basis = {days.basis: days for days in self.days}
        parts = []
        for part in period.parts:
            days = pooled(by_basis[part.terms.basis], period.span, part.scored.slots)
            new = labelled(days, period.span, part.scored, part.terms)
            parts.append(msgspec.structs.replace(part, labelled=new))
        return msgspec.structs.replace(period, parts=parts)

    @property
    def _terms(self) -> Terms:
        config = self.plan.config
        return Terms(
            basis=self.plan.basis,
            confidence=config.confidence,
            min_records=config.window.min_records,
            min_labels=(config.audit or AuditConfig()).min_labels,
            labelled_methods=(BLEND, AUDITED) if BLEND in self.plan.methods else (AUDITED,),
        )
