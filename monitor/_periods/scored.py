"""A period's estimates without labels: its days' tallies are added, and solved once."""

from collections.abc import Mapping

import numpy as np

from mlquantify.typing import Floats
from monitor._base.state import States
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
from monitor._periods.days import Days
from monitor._plan.layout import RECORDS, WEIGHT
from monitor._plan.plan import Plan, Version
from monitor._store.presolved import with_presolved


def scored(stream: Plan, models: Mapping[str, Model], days: Days, span: range) -> Scored:
    index = stream.index
    slots = days.slots(span)
    rows = index.rows_of(slots)
    within = days.within(span)
    tallies = days.tallies_within(span)
    sources = list(dict.fromkeys((tally.version, tally.fingerprint) for tally in tallies))
    plan = _plan_for(stream, [(name, models[fingerprint]) for name, fingerprint in sources])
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
    references = plan.main.references(keys)[:: index.problems]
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
        own_reference=np.array(list(map(bool, references))) if references else None,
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


def _plan_for(stream: Plan, models: list[tuple[str, Model]]) -> Plan:
    """A plan of these models alone, without labels and with no choice of the primary method."""
    alerts = stream.config.alerts.model_copy(update={"method": None})
    config = stream.config.model_copy(update={"audit": None, "alerts": alerts})
    return Plan.of(stream.name, config, models or [(stream.main.name, stream.model)])
