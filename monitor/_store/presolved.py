"""Loads the days from a state of version 2, which kept their estimates and not their tallies.

No migration can give them tallies. They are read until the last has aged out of the state.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._data.cells import Cells
from monitor._data.evidence import Evidence, evidence_of_parts
from monitor._data.figures import NO_METHOD, MethodFigures
from monitor._data.periods import Counts, Scored, packed, unpacked


class Presolved(NamedTuple):
    """The columns of such a day. All but the records are sums by weight."""

    records: Floats
    weight: Floats
    unchecked: Floats
    drifted: Floats
    cc: Floats
    pcc: Floats
    uncertainty: Floats

    @classmethod
    def of(cls, sums: Floats) -> Self:
        k = (sums.shape[-1] - 5) // 10
        return cls(*np.moveaxis(sums[..., :4], -1, 0), *np.split(sums[..., 4:], [k, 2 * k], -1))


def with_presolved(
    scored: Scored, days: Sequence[Cells], primary: str, confidence: float
) -> Scored:
    """Average such days in. That can be done only for the counts and the primary method."""
    earlier = Presolved.of(np.sum([cells.of(scored.slots) for cells in days], axis=0))
    total = Counts(*scored.counts.T)
    weight = np.maximum(total.weight - earlier.weight, 0)
    merged = Uncertainty.of_sums(unpacked(scored.uncertainty).sums(weight) + earlier.uncertainty)
    methods = {}
    for key, sums in (("cc", earlier.cc), ("pcc", earlier.pcc)):
        if key in scored.methods:
            sums = sums + np.nan_to_num(weight[:, None] * scored.methods[key].shares)
            whole = sums.sum(axis=1, keepdims=True)
            methods[key] = MethodFigures(total.records, sums / np.where(whole > 0, whole, np.nan))
    bounds = np.stack(merged.interval(confidence), axis=-1)
    methods[primary] = MethodFigures(total.records, merged.shares, bounds)
    fitting = np.maximum(earlier.weight - earlier.unchecked - earlier.drifted, 0)
    weights = np.column_stack([earlier.unchecked, fitting, earlier.drifted, weight])
    kinds = np.tile([Evidence.UNCHECKED, Evidence.SCORES, Evidence.DRIFTED], (len(weight), 1))
    evidence = map(evidence_of_parts, weights, np.column_stack([kinds, scored.evidence]))
    return msgspec.structs.replace(
        scored,
        methods=methods,
        primary=np.where(np.isnan(merged.shares[:, 0]), NO_METHOD, list(methods).index(primary)),
        evidence=np.array(list(evidence)),
        uncertainty=packed(merged),
    )
