"""A period's estimates without labels: its days' tallies are added, and solved once."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._base.state import States
from monitor._config.stream import AlertsConfig
from monitor._data.basis import Basis
from monitor._data.batch import OTHER, Segment, SegmentKey
from monitor._data.cells import stacked
from monitor._data.figures import VersionFigures
from monitor._data.periods import Counts, Scored, packed
from monitor._estimate.by_class import in_records
from monitor._estimate.estimates import Stack
from monitor._estimate.primary import PrimaryChooser
from monitor._estimate.solving import Solvers, version_figures, worst_misfit
from monitor._estimate.window import peers_of
from monitor._model.model import Model
from monitor._periods.days import Days, ModelTally
from monitor._plan.layout import RECORDS, WEIGHT
from monitor._plan.plan import Plan, Version, offered_methods
from monitor._store.presolved import with_presolved


def scored(stream: Plan, models: Mapping[str, Model], days: Days, span: range) -> Scored:
    index = days.index
    slots = days.slots(span)
    rows = index.rows_of(slots)
    within = days.within(span)
    tallies = days.tallies_within(span)
    sources = list(dict.fromkeys((tally.version, tally.fingerprint) for tally in tallies))
    used = [(name, models[fingerprint]) for name, fingerprint in sources]
    plan = _plan_for(stream, days.basis, used, _lacking(tallies, models))
    sums = np.zeros((len(rows), plan.layout.width))
    for tally in tallies:
        at = sources.index((tally.version, tally.fingerprint))
        given = tally.cells.of(rows)
        sums[:, RECORDS] += given[:, RECORDS]
        _add(sums[:, plan.layout.columns[at]], plan.versions[at], given, tally.starts)
    segments = [days.segments[slot] for slot in slots.tolist()]
    keys = [_key(segment, stream.config.segment_by) for segment in segments]
    stack = Stack(rows, sums, [(0, slice(0, len(rows)))], keys, 0.5, is_new=False, is_alone=True)
    solution = Solvers(plan, States()).solve(stack)
    ranked = plan.main.ranked_without_labels
    primary = PrimaryChooser(plan).choose(solution, solution.estimates, ranked)
    peers = peers_of(rows, len(slots) - 1, index.problems) / index.problems
    result = Scored(
        slots=slots,
        segments=segments,
        counts=stacked(days.counts, within, slots, len(Counts._fields)).sum(axis=0),
        methods={
            key: in_records(estimate, sums[:, RECORDS], solution.sizes)
            for key, estimate in solution.estimates.items()
        },
        primary=primary.methods,
        evidence=primary.evidence,
        uncertainty=packed(primary.uncertainty),
        misfit=worst_misfit(solution.parts, stream.config.alerts.misfit_floor, peers),
        own_reference=plan.main.has_own_reference(keys),
        versions=[
            VersionFigures(x.name, x.traffic, x.estimate[index.whole])
            for x in (version_figures(solution.parts) if tallies else ())
        ],
        models=list(dict.fromkeys(fingerprint for _, fingerprint in sources)),
    )
    if presolved := [days.presolved[day] for day in within if day in days.presolved]:
        return with_presolved(result, presolved, ranked[0], stream.config.confidence)
    return result


def _add(stretch: Floats, version: Version, given: Floats, starts: Mapping[str, int]) -> None:
    """Add a day's blocks, which have these ``starts``, to one model's stretch."""
    stretch[:, RECORDS] += given[:, RECORDS]
    for problem, model in enumerate(version.model.problems):
        rows = slice(problem, None, version.index.problems)
        for name, start in starts.items():
            place = version.stretch.columns_of(problem, model.methods.get(name))
            if place := version.stretch.blocks[WEIGHT] if name == WEIGHT else place:
                stretch[rows, place] += given[rows, start : start + place.stop - place.start]


def _key(segment: Segment, fields: tuple[str, ...]) -> SegmentKey:
    """A segment by today's fields, so that it finds its own reference if it can."""
    values = dict(zip(*segment, strict=True))
    return tuple(values.get(field, OTHER) for field in fields) if values.keys() & fields else ()


def _lacking(tallies: Iterable[ModelTally], models: Mapping[str, Model]) -> set[str]:
    """The methods for which some records were not tallied, since ``methods`` was another."""
    lacking = set[str]()
    for fingerprint, blocks in {(tally.fingerprint, tuple(tally.blocks)) for tally in tallies}:
        for model in models[fingerprint].problems:
            kept = (model.methods[name] for name in blocks if name in model.methods)
            read = [(method.reads, method.representation) for method in kept]
            offered = offered_methods(model).items()
            lacking.update(key for key, x in offered if (x.reads, x.representation) not in read)
    return lacking


def _plan_for(
    stream: Plan, basis: Basis, models: list[tuple[str, Model]], lacking: set[str]
) -> Plan:
    """A plan of these models alone, without labels and with no choice of the primary method. It
    has only methods that describe all the records."""
    blank = [("", Model.blank(basis.classes, None, basis.weight_by))]
    models = models or ([(stream.main.name, stream.model)] if basis == stream.basis else blank)
    alerts = AlertsConfig(misfit_floor=stream.config.alerts.misfit_floor)
    changes: dict[str, Any] = {"audit": None, "alerts": alerts, "weight_by": basis.weight_by}
    plan = Plan.of(stream.name, stream.config.model_copy(update=changes), models)
    if lacking.isdisjoint(plan.methods):
        return plan
    offered = [key for key in offered_methods(plan.model.problems[0]) if key not in lacking]
    methods = [key for key in plan.methods if key not in lacking] or offered or plan.methods
    return Plan.of(stream.name, plan.config.model_copy(update={"methods": tuple(methods)}), models)
