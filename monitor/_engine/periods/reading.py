"""A stream's periods as they stood at one moment. Any thread may read it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor._config.stream import AuditConfig, Period
from monitor._data.batch import SegmentKey
from monitor._engine.periods.calendar import PERIODS, Calendar, days_between
from monitor._engine.periods.days import Days, Segment
from monitor._engine.periods.figure import Figure, Terms, documents
from monitor._engine.periods.labelled import labelled
from monitor._engine.periods.scored import scored
from monitor._engine.plan import Plan
from monitor._engine.windows import Document
from monitor._model.methods import AUDITED, BLEND
from monitor._model.model import Model


@dataclass(frozen=True, eq=False)
class PeriodReader:
    plan: Plan
    calendar: Calendar
    days: Days
    models: Mapping[str, Model]
    closed: Mapping[Period, Mapping[int, Figure]]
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
        found = {}
        for period in PERIODS:
            closed = [figure.span for figure in self.closed[period].values()]
            others = self.days.counts.keys() - {day for span in closed for day in span}
            spans = {*closed, *(self.calendar.around(period, day, closed) for day in others)}
            found[period] = sorted(spans, key=lambda span: span.start)
        return found

    @property
    def segment_fields(self) -> list[str]:
        """Today's, and then any that only earlier periods have."""
        earlier = (name for fields, _ in self.days.segments.values() for name in fields)
        return list(dict.fromkeys([*self.plan.config.segment_by, *earlier]))

    def latest_closed(self, period: Period) -> Figure | None:
        own = self.closed[period]
        return own[max(own)] if own else None

    def chosen(
        self, periods: Iterable[Period], last: int | None = None, days: range | None = None
    ) -> Iterator[tuple[Period, range]]:
        """The ``last`` few of each kind that start on one of ``days``."""
        days = days or days_between()
        for period in periods:
            spans = [span for span in self.spans(period) if span.start in days]
            yield from ((period, span) for span in spans[-(last or 0) :])

    def documents(
        self, period: Period, span: range, only: SegmentKey | None = None
    ) -> Iterator[Document]:
        segment = None if only is None else (self.plan.config.segment_by[: len(only)], only)
        figure = self.closed[period].get(span.start) or self.solved(period, span, only=segment)
        is_final = not figure.open and span.stop <= self.final_before
        return documents(figure, self.plan.name, self.days.segments, is_final, segment)

    def solved(
        self, period: Period, span: range, terms: Terms | None = None, only: Segment | None = None
    ) -> Figure:
        """From the days' sums as they stand."""
        terms = terms or self._terms
        slots = self.days.slots(span)
        # Where segments have their own references, the whole stream is made from them.
        if only is not None and not any(model.segments for model in self.models.values()):
            slots = np.array(
                [x for x in slots.tolist() if self.days.segments[x] in (((), ()), only)]
            )
        found = scored(self.plan, self.models, self.days, span, slots)
        start = self.calendar.start(span.start)
        end = self.calendar.start(span.stop)
        missed = sum(max(min(b, end) - max(a, start), 0) for a, b in self.gaps)
        return Figure(
            period=period,
            first=span.start,
            stop=span.stop,
            start=self.calendar.text(span.start),
            end=self.calendar.text(span.stop),
            end_time=end,
            timezone=self.calendar.zone_of(span.stop),
            days=len(self.days.within(span)),
            covers=1 - missed / max(end - start, 1),
            terms=terms,
            scored=found,
            labelled=labelled(self.days, span, found, terms.min_labels, terms.confidence),
        )

    @property
    def _terms(self) -> Terms:
        config = self.plan.config
        return Terms(
            classes=self.plan.model.classes,
            is_by_amount=bool(config.weight_by),
            confidence=config.confidence,
            min_records=config.window.min_records,
            min_labels=(config.audit or AuditConfig()).min_labels,
            labelled_methods=(BLEND, AUDITED) if BLEND in self.plan.methods else (AUDITED,),
        )
