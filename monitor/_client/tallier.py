"""Turns records into panes of tallies, and those into messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pydantic import ValidationError

from mlquantify.typing import Floats
from monitor._base.arrays import numbered
from monitor._base.errors import InputError
from monitor._config.mistakes import describe
from monitor._config.stream import StreamConfig
from monitor._data.batch import SegmentKey
from monitor._data.faults import Reason, records_by_reason
from monitor._model.model import Model
from monitor._plan.decoding import decoder_for
from monitor._plan.layout import RECORDS, WEIGHT
from monitor._plan.making import make_plan
from monitor._read.files.rows import Rows
from monitor._read.formats.tallies import (
    MILLISECOND,
    WITH_PROBLEMS,
    WITH_WEIGHTS,
    PaneTallies,
    TallyMessage,
    sendable,
    tally_name,
)

_NUMBERS_PER_MESSAGE = 200_000


class Cell(NamedTuple):
    start: int
    """Of the pane, in microseconds."""
    segment: SegmentKey
    row: Floats


@dataclass(frozen=True, eq=False)
class Tallied:
    cells: list[Cell]
    newest: list[int]
    """The latest time in each cell."""
    rejected: Counter[Reason]
    example: str | None


class Tallier:
    def __init__(self, model: Model, step: str, is_repeatable: bool = False, **settings: Any):
        """``settings`` are keys of a stream's config. If ``is_repeatable``, the clock has no say:
        records need times, and the monitor judges which are in the future."""
        try:
            chosen = StreamConfig.model_validate(
                {"model": "", "window": {"size": step}, **settings}
            )
        except ValidationError as error:
            keys, fault = describe(error.errors()[0], StreamConfig)
            raise InputError(f"{'step' if keys[0] == 'window' else keys[0]}: {fault}") from None
        self.plan = make_plan("", chosen, {"": model})
        self._step = chosen.window.size.amount
        if not chosen.window.size.is_time or self._step % MILLISECOND:
            raise InputError(f"step: {step!r} must be a duration, such as '10s'")
        rules: Any = {"max_future": None} if is_repeatable else {"undated": "arrival"}
        self.decoder = decoder_for(self.plan, **rules)
        self._stretch = self.plan.main.stretch
        self._columns: dict[str, slice] = {}
        self._weights: list[int] = []
        self.width = self.plan.index.problems * self._stretch.width
        """Of a cell's row, which has each problem's tallies one after another."""
        for problem, part in enumerate(model.problems):
            self._lay_out(problem, part)
        self.cells_per_message = max(_NUMBERS_PER_MESSAGE // self.width, 1)

    def _lay_out(self, problem: int, model: Model) -> None:
        offset = problem * self._stretch.width
        for name, method in sendable(model).items():
            if columns := self._stretch.columns_of(problem, method):
                in_row = slice(offset + columns.start, offset + columns.stop)
                if in_row not in self._columns.values():
                    self._columns[tally_name(problem, name)] = in_row
        in_row_of_all = range(offset, offset + self._stretch.width)
        self._weights += in_row_of_all[self._stretch.blocks.get(WEIGHT, slice(0))]

    def tally(self, rows: Rows, now: int) -> Tallied:
        batch, faults, _ = self.decoder.batch(rows, now)
        rejected = Counter({Reason(name): n for name, n in records_by_reason(faults).items()})
        if (ancient := batch.ts < 0).any():
            rejected[Reason.BAD_TIMESTAMP] += batch[ancient].records
            batch = batch[~ancient]
        example = faults[min(faults)].message if faults else None
        if not len(batch):
            return Tallied([], [], rejected, example)
        keys, codes = (batch.segments.keys, batch.segments.codes) if batch.segments else ([()], 0)
        panes, in_pane = numbered(batch.ts // self._step)
        pairs, groups = numbered(in_pane * len(keys) + codes)
        sums = self._stretch.sums(batch, groups, len(pairs)).reshape(len(pairs), -1)
        newest = np.zeros_like(pairs)
        np.maximum.at(newest, groups, batch.ts)
        starts = (panes[pairs // len(keys)] * self._step).tolist()
        segments = [keys[code] for code in (pairs % len(keys)).tolist()]
        return Tallied(list(map(Cell, starts, segments, sums)), newest.tolist(), rejected, example)

    def message(
        self,
        sender: str,
        seq: int,
        cells: Sequence[Cell],
        watermark: int | None,
        rejected: Counter[Reason],
        final: bool = False,
    ) -> bytes:
        version = WITH_WEIGHTS if self.plan.config.weight_by else 1
        message = TallyMessage(
            version=WITH_PROBLEMS if self.plan.index.is_multi_label else version,
            weight_by=self.plan.config.weight_by,
            model=self.plan.model.fingerprint,
            sender=sender,
            seq=seq,
            step=self._step // MILLISECOND,
            panes=list(self._panes(cells)),
            segment_by=self.plan.config.segment_by,
            watermark=watermark and watermark // MILLISECOND,
            final=final,
            rejected=dict(rejected),
        )
        return msgspec.json.encode(message)

    def _panes(self, cells: Sequence[Cell]) -> Iterable[PaneTallies]:
        for start, segment, row in cells:
            values = row.tolist()
            tallies = {name: values[at] for name, at in self._columns.items() if values[at.start]}
            weights = [values[column] for column in self._weights]
            if not tallies:  # the records have no weight
                tallies = {name: values[at] for name, at in self._columns.items()}
            yield PaneTallies(start // MILLISECOND, int(values[RECORDS]), tallies, segment, weights)
