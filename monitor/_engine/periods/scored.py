"""A period's estimates without labels: its days' tallies are added, and solved once."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._data.batch import OTHER, SegmentKey
from monitor._engine.alerts import alert_settings
from monitor._engine.alerts.misfit import misfit_scores
from monitor._engine.estimate import evidence
from monitor._engine.estimate.estimates import NO_METHOD, Estimate
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.estimate.solving import Solution, Solving
from monitor._engine.periods.days import Counts, Days, Segment, stacked
from monitor._engine.plan import Plan, methods_of, with_models
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._engine.tally.layout import RECORDS, WEIGHT
from monitor._engine.windows import about_versions, versions_in
from monitor._model.model import Model


class Shown(msgspec.Struct, frozen=True):
    """One method's results. They are NaN in the rows that it did not solve."""

    records: Floats
    shares: Floats
    bounds: Floats | None = None


class Scored(msgspec.Struct, frozen=True):
    """Arrays have a row for each of ``slots``."""

    slots: Ints
    counts: Floats
    methods: dict[str, Shown]
    primary: Ints
    evidence: Ints
    uncertainty: Floats
    """The fields of the primary method's, stacked."""
    misfit: Floats
    own_reference: Bools | None
    versions: dict[str, Any]
    models: list[str]


class Presolved(NamedTuple):
    """The columns of a day from a state of version 2. All but the records are sums by weight."""

    records: Floats
    weight: Floats
    unchecked: Floats
    drifted: Floats
    cc: Floats
    pcc: Floats
    uncertainty: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        k = (rows.shape[-1] - 5) // 10
        return cls(*np.moveaxis(rows[..., :4], -1, 0), *np.split(rows[..., 4:], [k, 2 * k], -1))


def scored(plan: Plan, models: Mapping[str, Model], days: Days, span: range, slots: Ints) -> Scored:
    within = days.within(span)
    counts = stacked(days.counts, within, slots, len(Counts._fields)).sum(axis=0)
    tallies = [tally for day in within for tally in days.tallies.get(day, ())]
    sources = list(dict.fromkeys((tally.version, tally.fingerprint) for tally in tallies))
    own = _plan_for(plan, [(name, models[fingerprint]) for name, fingerprint in sources])
    rows = np.zeros((len(slots), own.row.width))
    parts = list(zip(own.versions.values(), own.row.stretches, strict=True))
    for tally in tallies:
        part, stretch = parts[sources.index((tally.version, tally.fingerprint))]
        given = Cells(tally.slots, tally.rows).of(slots)
        rows[:, [RECORDS, stretch.start]] += given[:, [RECORDS]]
        for name, columns in tally.columns():
            layout = part.layout
            place = (
                layout.blocks[name] if name == WEIGHT else layout.place_of(part.model.methods[name])
            )
            if place:
                rows[:, stretch][:, place] += given[:, columns]
    segments = [days.segments[slot] for slot in slots.tolist()]
    keys = [_key(segment, plan.config.segment_by) for segment in segments]
    found = Solving(own, None).aside(Cells(slots, rows), keys)
    peers = np.where(slots == WHOLE, 1, len(days.slots(span)) - 1.0)
    floor = alert_settings(plan.config.alerts).misfit_floor
    misfits = (scores for _, scores in misfit_scores(found.readings, floor, peers))
    has_references = bool(own.model.segments)
    result = Scored(
        slots=slots,
        counts=counts,
        methods={key: _shown(x, found, rows) for key, x in found.estimates.items()},
        primary=found.primary,
        evidence=found.evidence,
        uncertainty=np.stack(list(vars(found.uncertainty).values())),
        misfit=reduce(np.fmax, misfits, np.full(len(slots), np.nan)),
        own_reference=np.array([bool(own.reference_of(key)) for key in keys])
        if has_references
        else None,
        versions=about_versions(plan.model.classes, versions_in(found.readings)) if tallies else {},
        models=list(dict.fromkeys(fingerprint for _, fingerprint in sources)),
    )
    if any(day in days.presolved for day in within):
        width = next(iter(days.presolved.values())).rows.shape[1]
        earlier = Presolved.of(stacked(days.presolved, within, slots, width).sum(axis=0))
        return _with_presolved(result, earlier, own)
    return result


def _key(segment: Segment, fields: tuple[str, ...]) -> SegmentKey:
    """By today's fields, so that it finds its own reference if it has all that the model is by."""
    values = dict(zip(*segment, strict=True))
    return tuple(values.get(field, OTHER) for field in fields) if values.keys() & fields else ()


def _plan_for(plan: Plan, models: list[tuple[str, Model]]) -> Plan:
    """Of these models alone, and with no setting of the alerts."""
    (version, model), *others = models or [(plan.version, plan.model)]
    alerts = plan.config.alerts.model_copy(update={"method": None})
    config = plan.config.model_copy(update={"audit": None, "alerts": alerts})
    methods = methods_of(model, config, without=())
    return with_models(Plan(plan.name, config, model, methods, version=version), others)


def _shown(estimate: Estimate, found: Solution, rows: Floats) -> Shown:
    records = np.rint(estimate.records * rows[:, RECORDS] / (found.sizes + 1e-100))
    return Shown(records, estimate.shares, estimate.bounds)


def _with_presolved(found: Scored, earlier: Presolved, plan: Plan) -> Scored:
    """Such days can only be averaged in, and only for the counts and the primary method."""
    total = Counts(*found.counts.T)
    weight = np.maximum(total.weight - earlier.weight, 0)
    merged = Uncertainty.of_sums(Uncertainty(*found.uncertainty).sums(weight) + earlier.uncertainty)
    methods = {}
    for key, sums in (("cc", earlier.cc), ("pcc", earlier.pcc)):
        if key in found.methods:
            sums = sums + np.nan_to_num(weight[:, None] * found.methods[key].shares)
            whole = sums.sum(axis=1, keepdims=True)
            methods[key] = Shown(total.records, sums / np.where(whole > 0, whole, np.nan))
    primary = plan.ranked_without_labels[0]
    bounds = np.stack(merged.interval(plan.config.confidence), axis=-1)
    methods[primary] = Shown(total.records, merged.shares, bounds)
    fitting = np.maximum(earlier.weight - earlier.unchecked - earlier.drifted, 0)
    weights = np.column_stack([earlier.unchecked, fitting, earlier.drifted, weight])
    kinds = [Evidence.UNCHECKED, Evidence.SCORES, Evidence.DRIFTED]
    return msgspec.structs.replace(
        found,
        methods=methods,
        primary=np.where(np.isnan(merged.shares[:, 0]), NO_METHOD, list(methods).index(primary)),
        evidence=np.array(
            [
                evidence.of_parts(*x)
                for x in zip(
                    weights, np.c_[np.tile(kinds, (len(weight), 1)), found.evidence], strict=True
                )
            ]
        ),
        uncertainty=np.stack(list(vars(merged).values())),
    )
