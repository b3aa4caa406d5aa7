"""A stream's settings together with its model, and the row of tallies that follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlquantify import Representation, Tally
from mlquantify.representations import OneHot
from mlquantify.solvers import MeanSolver
from mlquantify.typing import Floats, Ints
from monitor._config.stream import StreamConfig
from monitor._decode.tallies import Received
from monitor._model.methods import AUDITED, BLEND, PREFERENCE, RECIPES
from monitor._model.model import SURENESS, Method, Model, SegmentReference, Signal
from monitor._records import Batch, InputName, SegmentKey, folded

RECORDS = 0
"""The column that counts all records."""
TRUTH = "truth"


class Layout:
    """After RECORDS come a count and the sums of each representation. Methods may share one."""

    def __init__(self, methods: Mapping[str, Method | Signal]) -> None:
        self._blocks: dict[tuple[InputName, Representation], slice] = {}
        self._of_method: dict[str, slice] = {}
        self.blocks: dict[str, slice] = {}
        """Each representation's columns, under the name of the first method that uses it."""
        self.width = 1
        for key, method in methods.items():
            block = (method.reads, method.representation)
            if block not in self._blocks:
                end = self.width + 1 + method.representation.width
                self._blocks[block], self.width = slice(self.width, end), end
                self.blocks[key] = self._blocks[block]
            self._of_method[key] = self._blocks[block]

    def rows(self, batch: Batch, groups: Ints, n_groups: int) -> Floats:
        """A row for each group of records."""
        rows = np.zeros((n_groups, self.width))
        rows[:, RECORDS] = np.bincount(groups, minlength=n_groups)
        for (reads, representation), place in self._blocks.items():
            values, present = batch.input(reads, representation.width)
            if present.all():
                tallies = representation.tally(values, groups, n_groups)
            elif present.any():
                tallies = representation.tally(values[present], groups[present], n_groups)
            else:
                continue
            rows[:, place.start], rows[:, place.start + 1 : place.stop] = (
                tallies.count,
                tallies.sums,
            )
        return rows

    def placed(self, found: Received) -> Floats:
        """A row for each pane of a tally message."""
        rows = np.zeros((len(found.records), self.width))
        rows[:, RECORDS] = found.records
        for method, having, block in found.blocks:
            if place := self.place_of(method):
                rows[having, place] = block
        return rows

    def place_of(self, method: Method | Signal) -> slice | None:
        return self._blocks.get((method.reads, method.representation))

    def __contains__(self, name: str) -> bool:
        return name in self._of_method

    def tallies(self, rows: Floats, method: str | Method) -> Tally:
        place = self._of_method[method] if isinstance(method, str) else self.place_of(method)
        assert place
        return Tally(rows[:, place.start + 1 : place.stop], rows[:, place.start])


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    config: StreamConfig
    model: Model
    methods: Mapping[str, Method]
    is_live: bool = False
    """Whether records arrive as they happen. Then the wall clock counts, and history is kept."""
    with_truth: bool = False
    """Whether every label is also tallied as it is, for a report to compare with."""
    sampling: tuple[float, int] | None = None
    """The fraction of the labels that a replay uses, and the seed that draws them."""
    label_delay: int = 0
    """The windows for which a replay holds each label back."""

    @cached_property
    def layout(self) -> Layout:
        read = {method.reads for method in self.methods.values()} | {"pred", "proba"}
        blocks: dict[str, Method | Signal] = {k: self.methods[k] for k in self.label_free}
        blocks |= {reads: s for reads, s in self.model.signals.items() if reads in read}
        blocks |= self.methods
        if "proba" in self.model.signals:
            blocks["sureness"] = SURENESS
        if self.with_truth:
            blocks[TRUTH] = Method("label", OneHot(len(self.model.classes)), MeanSolver())
        return Layout(blocks)

    @cached_property
    def ranked(self) -> list[str]:
        """The methods that may be primary, best first."""
        chosen = self.config.alerts.method
        if chosen:
            return [chosen.lower()]
        labelled = [BLEND, AUDITED] if self.config.methods is None else []
        return [key for key in dict.fromkeys([*labelled, *PREFERENCE]) if key in self.methods]

    @cached_property
    def label_free(self) -> list[str]:
        return [key for key in self.methods if not RECIPES[key].uses_labels]

    @property
    def slots(self) -> int:
        """One for the whole stream, and with segments, one for each and one for the rest."""
        return self.config.max_segments + 2 if self.config.segment_by else 1

    def named(self, segment: SegmentKey) -> dict[str, str]:
        return dict(zip(self.config.segment_by, segment, strict=False))

    def reference_of(self, segment: SegmentKey) -> SegmentReference | None:
        """A segment's own reference. The stream may have more segment fields than the model."""
        places = self._model_fields
        return self.model.segments.get(tuple(segment[i] for i in places)) if segment else None

    @cached_property
    def _model_fields(self) -> list[int]:
        own, wanted = ([folded(f) for f in x.segment_by] for x in (self.config, self.model))
        return [own.index(field) for field in wanted] if set(wanted) <= set(own) else []
