"""Takes up the periods of a state of version 2.

That version worked its figures out whenever they were read. Those of closed periods are worked out
here once more, by its formula, and then stored as they are.
"""

import sqlite3
from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from scipy.special import ndtri

from mlquantify.typing import Floats, Ints
from mlquantify.uncertainty import Uncertainty, drift_quantile
from monitor._data.batch import SegmentKey
from monitor._engine.engine import Engine
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.periods.calendar import PERIODS
from monitor._engine.periods.days import Counts, Guesses, stacked
from monitor._engine.periods.figure import Figure
from monitor._engine.periods.labelled import Labelled, Used
from monitor._engine.periods.scored import Presolved, Shown
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE, Cells
from monitor._model.methods import AUDITED
from monitor._store import codec
from monitor._store.identity import Identity
from monitor._store.label_rows import LabelStore
from monitor._store.migrations.sums_of_2 import sums_of_survey

OPEN_DAYS = "version-2.periods.open"
Tables = dict[int, Cells]


def take_up(db: sqlite3.Connection, plan: Plan, engine: Engine, old: Identity, newest: int) -> None:
    """``newest`` is how far the stream's time had come."""
    figures, unsolved, expected, labels = (
        _table(db, name) for name in ("figures", "open", "expected", "labels")
    )
    if not (figures or unsolved):
        return
    periods = engine.periods
    days = periods.state.days
    keys = _value(db, "periods.slots", "keys", dict[int, SegmentKey])
    days.segments = {slot: (old.segment_by[: len(keys[slot])], keys[slot]) for slot in sorted(keys)}
    periods.state.gaps = [(0, 0)]
    periods.state.newest = max(periods.state.newest, newest)
    periods.resume()
    for day, cells in figures.items():
        own = Presolved.of(cells.rows)
        counts = Counts(own.records, 0 * own.records, 0 * own.records, own.weight)
        days.counts.add(day, Cells(cells.slots, np.column_stack(counts)))
        days.presolved.put(day, cells)
        periods.calendar.pin(day)
    for day, cells in unsolved.items():
        periods.put(day, Cells(cells.slots, Identity.of(plan).moved(cells.rows, old)))
    _take_up_labels(LabelStore(db), engine, expected, labels)
    biased = _value(db, "periods", "biased", set[int])
    labels = {day: cells for day, cells in labels.items() if day not in biased}
    reader = periods.reader()
    for period in PERIODS:
        for span in reader.spans(period):
            if reader.calendar.start(span.stop) <= periods.state.newest:
                figure = _as_it_was(reader.solved(period, span), plan, figures, expected, labels)
                periods.closed[period].put(span.start, figure)
    periods.forget_changes()


def _table(db: sqlite3.Connection, name: str) -> Tables:
    rows = db.execute(
        "select position, value from tallies where name = ?", [f"version-2.periods.{name}"]
    )
    return {day: Cells(*codec.decode(value)) for day, value in rows}


def _value(db: sqlite3.Connection, part: str, name: str, kind: Any) -> Any:
    query = "select value from parts where name = ?"
    (blob,) = db.execute(query, [f"daemon.stream.engine.{part}"]).fetchone()
    return codec.typed(codec.decode(blob, dict[str, Raw])[name], kind)


def _take_up_labels(store: LabelStore, engine: Engine, expected: Tables, labels: Tables) -> None:
    """A day goes by its rows if it still has them all, and otherwise by its sums."""
    days = engine.periods.state.days
    calendar = engine.periods.calendar
    rows = Counter[int]()
    for block in store.blocks():
        batch = block.rows(block.generation).batch
        is_counted = (batch.mass > 0) & batch.input("expected")[1]
        rows.update(calendar.days(batch.ts)[is_counted].tolist())
    for day in expected.keys() & days.counts.keys():
        slots = expected[day].slots
        counts = Counts(*days.counts[day].of(slots).T)
        chosen, scores = np.split(expected[day].rows, [1], axis=1)
        weight = scores.sum(axis=1)
        amount = np.maximum(counts.weight, 1e-100) / np.maximum(counts.records, 1)
        # Their spread was not kept. One that is too large lets no sample look strange.
        guesses = Guesses(
            weight / amount,
            chosen[:, 0],
            weight,
            weight,
            1e6 * weight,
            scores,
            scores,
            0 * scores,
            0 * scores,
        )
        days.guesses.put(day, Cells(slots, np.column_stack(guesses)))
        if day in labels and round(labels[day].rows[WHOLE, 0]) != rows[day]:
            means = scores / np.maximum(weight, 1e-100)[:, None]
            sums = sums_of_survey(labels[day].of(slots), means, amount[:, None])
            days.folded.put(day, Cells(slots, sums.rows))
    store.leave_out_of_periods(lambda ts: np.isin(calendar.days(ts), list(days.folded)))


def _as_it_was(
    figure: Figure, plan: Plan, figures: Tables, expected: Tables, labels: Tables
) -> Figure:
    """With the intervals, the evidence and the use of labels that version 2 had."""
    scored = figure.scored
    terms = figure.terms
    closed = msgspec.structs.replace(figure, open=False)
    span = [day for day in figure.span if day in figures]
    if len(span) < figure.days:  # a day that it had not solved yet has only today's formula
        return closed
    k = len(terms.classes)
    days = Presolved.of(stacked(figures, span, scored.slots, 5 + 10 * k))
    guesses = stacked(expected, span, scored.slots, 1 + k)
    sums = stacked(labels, span, scored.slots, 3 + 7 * k)
    found, weight = _estimate(days, guesses[..., 1:], sums, terms.min_labels)
    total = Presolved(*(column.sum(axis=0) for column in days))
    primary = plan.ranked_without_labels[0]
    plain = Uncertainty.of_sums(total.uncertainty)
    methods = scored.methods | {
        primary: Shown(total.records, plain.shares, _bounds(plain, terms.confidence))
    }
    evidence: Ints = np.where(total.drifted > 0.1 * total.weight, Evidence.DRIFTED, Evidence.SCORES)
    evidence[2 * total.unchecked >= total.weight] = Evidence.UNCHECKED
    reached = np.where(weight > 0.9 * total.weight, 1, weight / np.maximum(total.weight, 1e-100))
    used = Used(
        reached,
        found.shares,
        found.shares,
        found.shares,
        _bounds(found, terms.confidence),
        {},
        uncertainty=np.stack(list(vars(found).values())),
    )
    return msgspec.structs.replace(
        closed,
        terms=msgspec.structs.replace(terms, labelled_methods=(plan.ranked[0], AUDITED)),
        scored=msgspec.structs.replace(scored, methods=methods, evidence=evidence),
        labelled=Labelled(sums[..., 0].sum(axis=0), guesses[..., 0].sum(axis=0), used=used),
    )


def _bounds(found: Uncertainty, confidence: float) -> Floats:
    """Drift had normal tails."""
    ratio = ndtri(0.5 + confidence / 2) / drift_quantile(confidence)
    return np.stack(replace(found, drift=ratio**2 * found.drift).interval(confidence), axis=-1)


def _estimate(
    days: Presolved, chances: Floats, labels: Floats, least: int
) -> tuple[Uncertainty, Floats]:
    """The days that have labels go by those. It also gives their weight, where they do."""
    sums = days.uncertainty
    sampled = (labels[:, WHOLE, 0] > 0.5) & (labels[:, WHOLE, 1] > 0)
    if not sampled.any():
        return Uncertainty.of_sums(sums.sum(axis=0)), np.zeros(sums.shape[1])
    factors = chances[sampled, WHOLE].sum(axis=1) / labels[sampled, WHOLE, 1]
    guess = chances[sampled].sum(axis=0) + 1e-100
    records = days.records[sampled].sum(axis=0).clip(1)
    weight = days.weight[sampled].sum(axis=0)
    found = _surveyed(
        labels[sampled], factors, guess / guess.sum(axis=1)[:, None], records[:, None]
    )
    enough = labels[sampled, :, 0].sum(axis=0) > least - 0.5
    own = np.where(enough[:, None], found.sums(weight), sums[sampled].sum(axis=0))
    return Uncertainty.of_sums(own + sums[~sampled].sum(axis=0)), weight * enough


def _surveyed(rows: Floats, factors: Floats, expected: Floats, records: Floats) -> Uncertainty:
    once, twice = (np.tensordot(factors**power, rows, 1) for power in (1, 2))
    total = np.maximum(once[:, 1:2], 1e-100)
    residuals, _, _, own_squares, mistakes, _, own_doubts = np.split(once[:, 3:], 7, axis=1)
    _, leverage, squares, _, _, doubts, _ = np.split(twice[:, 3:], 7, axis=1)
    correction = residuals / total
    unlabelled = 1 - own_squares / np.maximum(squares, 1e-100)
    seen = (squares - 2 * correction * leverage + correction**2 * twice[:, 2:3]) * unlabelled
    foreseen = (doubts - own_doubts).clip(0)
    imagined = (foreseen / np.maximum(mistakes, 1e-100)) ** 2
    each = records * (np.maximum(seen, foreseen) + imagined) / total**2
    centre = expected + correction
    shares = np.maximum(centre, 1e-12)
    shares /= shares.sum(axis=1, keepdims=True)
    lean = (1 - 2 * shares) / np.maximum(np.minimum(shares, 1 - shares), 1e-12)
    own = np.maximum(each * (1 + lean * (1 - shares)), 0)
    rest = np.maximum(each * (1 - lean * shares), 0)
    none = np.zeros_like(shares)
    return Uncertainty(shares, centre, own, rest, none, none, none + records, none)
