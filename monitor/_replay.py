"""Runs a file through a stream, as the daemon would have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from logging import INFO, WARNING
from typing import Any

import numpy as np

from monitor._audit.join import JoinStore, Outcome
from monitor._decode.assemble import Assembler
from monitor._decode.columns import Columns
from monitor._decode.files import RecordFile
from monitor._decode.labels import LabelReader
from monitor._decode.rows import Rows
from monitor._decode.times import TimeFormat, settle_format
from monitor._engine.engine import Window
from monitor._errors import InputError, listed
from monitor._formats import NATIVE
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._records.batch import Batch
from monitor._state import database
from monitor._stream import Stream


class Replay:
    def __init__(
        self, plan: Plan, file: RecordFile, recognise_keys: bool, labels: RecordFile | None = None
    ) -> None:
        """The daemon reads JSON by its config alone. ``recognise_keys`` goes further."""
        audit = plan.config.audit
        self._joins = JoinStore(database.temporary(), audit) if audit and labels else None
        self.stream = Stream(plan, self._joins)
        self._plan, self._file, self._recognise_keys = plan, file, recognise_keys
        self._examples: dict[str, str] = {}
        self.format, self.times = plan.config.format, plan.config.times
        self.columns: Columns | None = None
        if labels:
            self._load(labels)

    def audit(self, rate: float, seed: int) -> None:
        """Use only a random fraction of the labels."""
        rng = np.random.default_rng(seed)

        def sample(batch: Batch) -> Batch:
            return replace(batch, weight=batch.weights * (rng.random(len(batch)) < rate))

        self.stream.sample = sample

    def windows(self) -> Iterator[list[Window]]:
        plan = self._plan
        with self._file.open(self._translator) as contents:
            keys = contents.keys if contents.is_table or self._recognise_keys else []
            assembler = plan.assembler(keys, contents.is_table)
            self.columns = assembler.columns
            self._check(assembler.columns, contents.keys, contents.is_table)
            chunks = contents.chunks(assembler.json)
            if (first := next(chunks, None)) is None:
                raise InputError("it has a header, but no records")
            self._warn_of_absent(assembler.columns, first)
            self.times = self._time_format(assembler, first)
            rules = replace(
                plan.rules, times=self.times, needs_time=plan.config.window.size.is_time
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
        if self._joins:
            waiting, joined = (self._joins.outcomes[o] for o in (Outcome.WAITING, Outcome.JOINED))
            log(INFO, "summary", f"{joined:,} of {waiting:,} labels found their record")
        auditor = self.stream.engine.auditor
        if auditor and not (auditor.ledger.panes or auditor.ledger.periods):
            log(WARNING, "summary", "no record had a label, so there is no audited estimate")

    def _translator(self, guessed: str) -> Any:
        if (
            self.format == NATIVE != guessed
            and self._recognise_keys
            and not self._plan.config.fields
        ):
            log(INFO, "format", f"reading it as {guessed}")
            self.format = guessed
        return self._plan.translator(self.format)

    def _load(self, file: RecordFile) -> None:
        """The labels wait for their records, as those that come early do."""
        assert self._joins
        assert self._plan.config.audit
        with file.open() as contents:
            schema, fields = self._plan.model.schema, self._plan.config.audit.fields
            reader = LabelReader(schema, fields, contents.keys, contents.is_table)
            good, bad, example = 0, 0, ""
            for rows in contents.chunks(reader.json):
                labels, faults = reader.read(rows)
                self._joins.join(labels, 0)
                good, bad = good + len(labels), bad + len(faults)
                if faults and not example:
                    example = f"row {rows.places[min(faults)]}: {faults[min(faults)].message}"
            if bad > good:
                raise InputError(f"most of its labels cannot be used, first at {example}")
        if bad:
            log(WARNING, "labels", f"{file.name}: {bad:,} labels rejected, first at {example}")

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

    def _warn_of_absent(self, columns: Columns, first: Rows) -> None:
        named = (key for field, key in columns.single.items() if field in self._plan.config.fields)
        for key in (*columns.segments, *named):
            if len(first) and first.column(key) is None:
                log(WARNING, "columns", f"none of the first {len(first):,} records has {key!r}")

    def _time_format(self, assembler: Assembler, first: Rows) -> TimeFormat:
        times, key = self._plan.config.times, assembler.columns.single.get("ts")
        if times.format or key is None:
            return times

        def columns() -> Iterator[Sequence[Any]]:
            yield first.column(key) or ()
            if not self._file.is_pipe:
                with self._file.open(self._translator) as again:
                    yield from (rows.column(key) or () for rows in again.chunks(assembler.json))

        return replace(times, format=settle_format(columns()) if first.column(key) else None)
