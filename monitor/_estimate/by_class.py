"""From estimates by problem and slot to the shares of the stream's classes."""

import numpy as np

from mlquantify.multilabel import bounded_any
from mlquantify.typing import Floats
from mlquantify.uncertainty import Uncertainty
from monitor._data.evidence import STRENGTH, Evidence
from monitor._data.figures import NO_EVIDENCE, NO_METHOD, MethodFigures, Shares, VersionFigures
from monitor._data.rows import RowIndex
from monitor._estimate.estimates import Estimate
from monitor._model.methods import BEST_FIRST


def in_records(estimate: Estimate, records: Floats, sizes: Floats) -> MethodFigures:
    """An estimate whose ``records`` count records, where they were effective sizes."""
    counted = np.rint(estimate.records * records / (sizes + 1e-100))
    return MethodFigures(counted, estimate.shares, estimate.bounds)


def by_class(index: RowIndex, rows: Shares) -> Shares:
    """Put each slot's problems side by side.

    A slot's primary method is the best of its labels' own. A label that lacks that method gives
    its own best in that place, and one without an estimate is NaN.
    """
    if not index.is_multi_label:
        return rows
    keys = list(rows.estimates)
    methods = index.by_slot(rows.primary)
    ranks = np.array([*map(BEST_FIRST.index, keys), len(BEST_FIRST)])
    primary = methods[np.arange(len(methods)), ranks[methods].argmin(axis=1)]
    each = [_side_by_side(index, estimate) for estimate in rows.estimates.values()]
    for slot, label in np.argwhere(methods != primary[:, None]).tolist():
        shown = each[primary[slot]]
        best = None if methods[slot, label] == NO_METHOD else each[methods[slot, label]]
        shown.shares[slot, label] = best.shares[slot, label] if best else np.nan
        if shown.bounds is not None:
            bounds = best.bounds if best else None
            shown.bounds[slot, label] = np.nan if bounds is None else bounds[slot, label]
    evidence = np.where(methods == NO_METHOD, NO_EVIDENCE, index.by_slot(rows.evidence))
    strength = np.where(methods == NO_METHOD, len(STRENGTH), STRENGTH[evidence])
    weakest = evidence[np.arange(len(evidence)), strength.argmin(axis=1)]
    uncertainty = Uncertainty(*(index.by_class(x).copy() for x in vars(rows.uncertainty).values()))
    uncertainty.shares[:, 0] = bounded_any(uncertainty.shares[:, 0], uncertainty.shares[:, 1:])
    return Shares(
        estimates=dict(zip(keys, map(_with_bounded_any, each), strict=True)),
        primary=primary,
        evidence=np.where(weakest == NO_EVIDENCE, Evidence.UNCHECKED, weakest),
        label_evidence=evidence,
        uncertainty=uncertainty,
        versions=[
            VersionFigures(x.name, x.traffic, _with_bounded_any(_side_by_side(index, x.estimate)))
            for x in rows.versions
        ],
    )


def _side_by_side(index: RowIndex, estimate: MethodFigures) -> MethodFigures:
    bounds = None if estimate.bounds is None else index.by_class(estimate.bounds).copy()
    records = index.by_slot(estimate.records).max(axis=1)
    return MethodFigures(records, index.by_class(estimate.shares).copy(), bounds)


def _with_bounded_any(estimate: MethodFigures) -> MethodFigures:
    """Keep the share with any label between the largest label's and the sum of all."""
    some = bounded_any(estimate.shares[:, 0], estimate.shares[:, 1:])
    estimate.shares[:, 0] = some
    if estimate.bounds is not None:
        estimate.bounds[:, 0, 0] = np.minimum(estimate.bounds[:, 0, 0], some)
        estimate.bounds[:, 0, 1] = np.maximum(estimate.bounds[:, 0, 1], some)
    return estimate
