"""The periods of all a stream's problems, as they stood at one moment. Any thread may read it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from monitor._base.errors import InputError
from monitor._config.stream import Period
from monitor._data.batch import SegmentKey
from monitor._engine.framing import Framing
from monitor._engine.periods.comparing import compare
from monitor._engine.periods.reading import PeriodReader
from monitor._engine.plan import Plan
from monitor._engine.windows import Document


class Mark(NamedTuple):
    """It differs whenever a closed period's documents may."""

    end: int
    revision: int
    is_final: bool


@dataclass(frozen=True, eq=False)
class Calendars:
    plan: Plan
    framing: Framing
    readers: Sequence[PeriodReader]

    @property
    def first(self) -> PeriodReader:
        """It knows which periods there are. A label that was added later has only some."""
        return self.readers[0]

    def documents(
        self, period: Period, span: range, only: SegmentKey | None = None
    ) -> Iterator[Document]:
        """One for the whole stream, then one for each segment."""
        parts = (
            reader.documents(period, span, only) if span in reader.spans(period) else ()
            for reader in self.readers
        )
        return map(self.framing.document, zip_longest(*parts))

    def latest(self, period: Period, only: SegmentKey | None = None) -> list[Document]:
        """Those of the last that has closed, if any has."""
        figure = self.first.latest_closed(period)
        return list(self.documents(period, figure.span, only)) if figure else []

    def marks(self) -> dict[tuple[Period, range], Mark]:
        """Of each closed period."""
        found = {}
        for period in self.plan.config.periods:
            for first, figure in sorted(self.first.closed[period].items()):
                own = (reader.closed[period].get(first) for reader in self.readers)
                revisions = sum(x.revision for x in own if x)
                is_final = figure.stop <= self.first.final_before
                found[period, figure.span] = Mark(figure.end_time, revisions, is_final)
        return found

    def compare(self, a: Any, b: Any, by: Any = None) -> Document:
        return self.joint(lambda reader: compare(reader, a, b, by))

    def joint(self, work: Callable[[PeriodReader], Document]) -> Document:
        """A problem for which it fails is left out, unless it fails for all."""
        parts: list[Document | None] = []
        errors = []
        for reader in self.readers:
            try:
                parts.append(work(reader))
            except InputError as error:
                parts.append(None)
                errors.append(error)
        if len(errors) == len(parts):
            raise errors[0]
        return self.framing.document(parts)
