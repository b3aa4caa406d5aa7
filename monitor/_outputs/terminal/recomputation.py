"""What ``recompute`` did, and how it says so."""

from typing import NamedTuple

from monitor._base.errors import listed
from monitor._base.logs import printable
from monitor._data.figures import Figures
from monitor._data.periods import SolvedPeriod
from monitor._outputs.terminal.update_report import period_lines
from monitor._periods.calendar import date_of

_SHOWN = 10


class Recomputed(NamedTuple):
    records: dict[int, tuple[int, int]]
    """By day, before and after."""
    revised: list[Figures]
    kept: list[SolvedPeriod]
    """The final periods that were left as they are."""
    detached: int
    """The labels whose records the source no longer has."""


def recomputed_text(stream: str, done: Recomputed) -> str:
    before, after = map(sum, zip(*done.records.values(), strict=True))
    lines = [f"{stream}: counted {after:,} records again, in place of {before:,}"]
    changed = [(day, counts) for day, counts in done.records.items() if counts[0] != counts[1]]
    for day, (old, new) in changed[:_SHOWN]:
        lines.append(f"  records:  {date_of(day)} had {old:,}, and has {new:,}")
    if more := len(changed[_SHOWN:]):
        lines.append(f"  records:  {more:,} more days differ")
    lines += period_lines(done.revised)
    if done.kept:
        names = listed([f"{x.kind} {date_of(x.first)}" for x in done.kept])
        lines.append(f"  final:    without --force, these stay as they are: {names}")
    if done.detached:
        lines.append(
            f"  labels:   {done.detached:,} are of records that the source no longer has. They are "
            "kept, and count in no figure."
        )
    return "\n".join(map(printable, lines))
