"""Runs a file through a stream, as the daemon would have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from logging import INFO
from typing import Any

from monitor._decode.assemble import Assembler
from monitor._decode.columns import Columns
from monitor._decode.files import RecordFile
from monitor._decode.rows import Rows
from monitor._decode.times import TimeFormat, settle_format
from monitor._engine.engine import Window
from monitor._errors import InputError, listed
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._stream import Stream


class Replay:
    def __init__(self, plan: Plan, file: RecordFile, recognise_keys: bool) -> None:
        """The daemon reads JSON by its config alone. ``recognise_keys`` goes further."""
        self.stream = Stream(plan)
        self._plan, self._file, self._recognise_keys = plan, file, recognise_keys
        self._examples: dict[str, str] = {}

    def windows(self) -> Iterator[list[Window]]:
        plan = self._plan
        with self._file.open() as contents:
            keys = contents.keys if contents.is_table or self._recognise_keys else []
            assembler = plan.assembler(keys, contents.is_table)
            self._check(assembler.columns, contents.keys, contents.is_table)
            chunks = contents.chunks(assembler.json)
            if (first := next(chunks, None)) is None:
                raise InputError("it has a header, but no records")
            rules = replace(
                plan.rules,
                times=self._time_format(assembler, first),
                needs_time=plan.config.window.size.is_time,
            )
            assembler = plan.assembler(keys, contents.is_table, rules)
            time_key = assembler.columns.single.get("ts")
            self.stream.engine.alerts.budget.timed = bool(time_key and first.column(time_key))
            for rows in chain([first], chunks):
                outcome = self.stream.ingest(rows, assembler, clock.now())
                for row, (reason, message) in sorted(outcome.faults.items()):
                    if reason not in self._examples:
                        self._examples[reason] = f"row {rows.places[row]}: {message}"
                yield outcome.windows
        yield self.stream.engine.finish()

    def conclude(self) -> None:
        """Sum up what was rejected, and fail if that is most of the file."""
        accepted, rejected = self.stream.accepted, self.stream.rejected
        summary = f"{self._file.name}: {accepted:,} records used, {rejected.total():,} rejected"
        reasons = [
            f"{n:,} {why}, first at {self._examples[why]}" for why, n in rejected.most_common()
        ]
        if rejected.total() > accepted or not accepted:
            verdict = "That is most of the file." if rejected else "It has no records."
            raise InputError("\n  ".join([f"{summary}. {verdict}", *reasons]))
        for line in (summary, *reasons):
            log(INFO, "summary", line)

    def _check(self, columns: Columns, keys: list[str], is_table: bool) -> None:
        for field, choice in columns.unusual().items():
            shown = listed(choice.values()) if isinstance(choice, dict) else repr(choice)
            log(INFO, "columns", f"reading {field} from {shown}")
        inputs = columns.single.keys() & {"proba", "score", "pred", "features"}
        if is_table and not (inputs or columns.proba or columns.features):
            raise InputError(
                f"there are no predictions among the columns {listed(keys)}. Name them with "
                "--field pred=COLUMN, --field score=COLUMN or --field 'proba=PREFIX*'."
            )
        if is_table and self._plan.config.window.size.is_time and "ts" not in columns.single:
            raise InputError(
                f"time windows need a ts column, and there is none among {listed(keys)}. Name it "
                "with --field ts=COLUMN, or give the window in records."
            )

    def _time_format(self, assembler: Assembler, first: Rows) -> TimeFormat:
        times, key = self._plan.config.times, assembler.columns.single.get("ts")
        if times.format or key is None:
            return times

        def columns() -> Iterator[Sequence[Any]]:
            yield first.column(key) or ()
            if not self._file.is_pipe:
                with self._file.open() as again:
                    yield from (rows.column(key) or () for rows in again.chunks(assembler.json))

        return replace(times, format=settle_format(columns()) if first.column(key) else None)
