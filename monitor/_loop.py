"""The one reading loop: rows are decoded, put in order if that can be done, and counted.

``run``, ``update``, ``replay`` and ``Stream.feed`` differ in where the chunks come from, when
they end, and where the windows go.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from monitor._data.batch import Batch
from monitor._data.faults import Fates, Faults
from monitor._engine.tally.ordering import in_time_order
from monitor._engine.windows import Window
from monitor._read.files.rows import Chunk, Rows, Selection, Text


class Decoded(NamedTuple):
    batch: Batch
    faults: Faults
    """Of the rows that cannot be read."""
    left_out: Fates
    """Those that can, but belong to no window to come."""


class Taken(NamedTuple):
    faults: Faults
    windows: Iterator[Window]
    """They are worked out as they are read. Read them all before the stream's next call."""


class Counting(Protocol):
    """What the loop needs of a stream."""

    def decode(self, rows: Rows, select: Selection | None) -> Decoded: ...

    def reject(self, faults: Faults, text: Text, good: Batch) -> Batch: ...

    def count(
        self, batch: Batch, faults: Faults, text: Text, partition: str | None = None
    ) -> Taken: ...


def read(stream: Counting, chunks: Iterable[Chunk]) -> Iterator[Window]:
    """In the order in which they come."""
    for chunk in chunks:
        batch, faults, left_out = stream.decode(chunk.rows, chunk.select)
        taken = stream.count(batch, faults, chunk.rows.text, chunk.partition)
        chunk.tell(left_out.beside(taken.faults))
        yield from taken.windows


def read_in_order(
    stream: Counting, chunks: Iterable[Chunk], tell: Callable[[Faults], None]
) -> Iterator[Window]:
    """For chunks that come to an end: no record makes another late. ``tell`` hears of those that
    are left out once they have been sorted, by their numbers among the good ones."""
    for batch in in_time_order(checked(stream, chunks)):
        taken = stream.count(batch, {}, lambda _: "")
        tell(taken.faults)
        yield from taken.windows


def checked(stream: Counting, chunks: Iterable[Chunk]) -> Iterator[Batch]:
    """The good records, which are still to be counted."""
    for chunk in chunks:
        batch, faults, left_out = stream.decode(chunk.rows, chunk.select)
        batch = stream.reject(faults, chunk.rows.text, batch)
        chunk.tell(left_out.beside(faults))
        yield batch
