"""The stage of labels, which puts its parts together."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from mlquantify.typing import Bools, Ints
from monitor._base.state import States
from monitor._config.stream import AuditConfig
from monitor._data.answers import Draw, ReviewerFigures
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.label_rows import NO_PANE, LabelRows
from monitor._labels.arrivals import Arrivals
from monitor._labels.correction import WindowCorrection
from monitor._labels.expectation import Expectations
from monitor._labels.gate import LabelGate
from monitor._labels.gold import GoldSampler
from monitor._labels.join import LabelJoiner, LabelStores
from monitor._labels.kept import KeptLabels
from monitor._labels.lists import ReviewLists
from monitor._labels.panel import Panel
from monitor._labels.resolved import resolve
from monitor._labels.reviewers import Reviewers
from monitor._labels.sample import ReviewSampler, Sample
from monitor._labels.simulation import DelayedLabels, Simulation, Thinning, TruthSums
from monitor._labels.sums import LabelCache
from monitor._labels.windows import WindowLabels
from monitor._plan.plan import Plan
from monitor._store.label_rows import LabelStore
from monitor._store.pending import Pending
from monitor._store.queue import ReviewQueue
from monitor._store.waiting import WaitingLabels
from monitor._tally.segments import Slots

_PIECES_AT_ONCE = 1 << 17


class LabelledPeriods(LabelCache, Protocol):
    def final_spans(self, ts: Ints) -> Iterable[tuple[int, int]]: ...

    def leave_labels_out(self, problems: Bools, is_news: bool) -> None: ...


class Labels:
    """It is there even while ``audit`` is off, so that nothing is lost and the rows still count."""

    def __init__(
        self,
        plan: Plan,
        db: sqlite3.Connection,
        states: States,
        counters: Counters,
        slots: Slots,
        periods: LabelledPeriods,
        simulation: Simulation | None,
    ) -> None:
        audit = plan.config.audit
        config = audit or AuditConfig()
        self._plan = plan
        self.retention = config.retention
        self._simulation = simulation
        self.panel = panel = Panel(config)
        self.reviewers = Reviewers(panel, plan.basis, plan.config.confidence)
        self.gate = LabelGate(plan, states, counters)
        self._periods = periods
        caches: list[LabelCache] = [self.reviewers, self.gate, periods]
        self.expectations = None
        if config.review or plan.config.periods:
            self.expectations = Expectations(plan, states)
            caches += self.expectations.learnt
        self.windows = WindowLabels(plan, states) if audit else None
        self.correction = WindowCorrection(plan, self.windows, self.gate) if self.windows else None
        self._delayed = None
        if self.windows and simulation and simulation.delay:
            self._delayed = DelayedLabels(self.windows, simulation.delay * plan.config.window.panes)
        if self.windows:
            caches.append(self._delayed or self.windows)
        store = LabelStore(db, config, counters)
        self.kept = KeptLabels(store, caches, periods.final_spans, config.max_labels, states)
        self.truth = TruthSums(plan) if simulation and simulation.knows_truth else None
        self._thinning = Thinning(simulation) if simulation and simulation.fraction < 1 else None
        seed = simulation.seed if simulation else 0
        self._review = ReviewSampler(config.review, seed, states) if config.review else None
        self._gold = (
            GoldSampler(config, self.reviewers, seed, states) if config.gold_budget else None
        )
        self.queue = ReviewQueue(db, config, counters)
        self.lists = ReviewLists(
            config, plan.basis, self.queue, self.kept, panel, self._gold, counters
        )
        waiting = WaitingLabels(db, plan.basis, counters)
        self.stores = LabelStores(self.kept, waiting, Pending(db, config, counters))
        self.arrivals = Arrivals(plan, self.stores, self.lists, panel, self.gate, counters, states)
        self.joiner = LabelJoiner(plan, self.stores, self.lists, panel, slots, counters)

    @property
    def needs_records(self) -> bool:
        return bool(self.windows or self.expectations or self.truth)

    @property
    def is_biased(self) -> bool:
        return bool(self.windows and self.windows.randomness.state.biased.any())

    def judge(self) -> None:
        """Decide whether the labels count. Every change to them must be followed by this."""
        is_news = self.gate.judge()
        self._periods.leave_labels_out(self.gate.is_shut, is_news)

    def parts_of(self, batch: Batch) -> Iterator[tuple[Batch, slice | Ints]]:
        """A batch in the form that ``sample`` takes, with the rows from which each part comes.

        A counted row is cut wherever its records are not treated alike: into single ones if it has
        a label, and where the mix of the expectations is learnt again.
        """
        if batch.count is None:
            yield batch, slice(None)
            return
        pieces = np.where(batch.is_answered, batch.count, 1)
        starts = np.flatnonzero(np.diff(pieces.cumsum() // _PIECES_AT_ONCE)) + 1
        for rows in np.split(np.arange(len(batch)), starts):
            each = rows.repeat(pieces[rows])
            ends = (batch.count // pieces)[each].cumsum()
            cuts = np.union1d(ends, self.expectations.cuts(ends[-1])) if self.expectations else ends
            each = each[np.searchsorted(ends, cuts)]
            yield replace(batch[each], count=np.diff(cuts, prepend=0)), each

    def sample(
        self, batch: Batch, panes: Ints, slots: Ints | None, now: int, is_again: bool
    ) -> Sample:
        """Make rows of records that have been tallied, and give each its chance of a label."""
        config = self._plan.config
        names = np.array(list(config.models), dtype=object)
        rows = LabelRows.of(
            batch,
            self._plan.basis,
            config.segment_by,
            pane=panes,
            slot=slots,
            version=None if batch.version is None else names[batch.version],
            expected=self.expectations.of(batch) if self.expectations else None,
        )
        if self.truth and panes[0] != NO_PANE:
            self.truth.add(resolve(rows))
        if self._review:
            return self._chosen(rows, batch, now, is_again)
        return Sample(self._thinning(rows) if self._thinning else rows, counts=batch.count)

    def _chosen(self, rows: LabelRows, batch: Batch, now: int, is_again: bool) -> Sample:
        """Draw the review sample.

        A label counts if it states its chance, or if its record was chosen. Why any other record
        has one is not known. Simulated reviewers answer the chosen ones. Counted records cannot
        be looked at, so none is chosen.
        """
        assert self._review
        assert self.expectations
        weight = np.zeros(len(rows)) if batch.weight is None else np.nan_to_num(batch.weight)
        if batch.count is not None:
            return Sample(replace(rows, weight=weight), counts=batch.count)
        if is_again:
            return Sample(replace(rows, weight=weight), 1.0 * (weight == 0), is_again=True)
        usual = self.expectations.usual_shares()
        chances, ranks = self._review.draw(rows, usual, self.expectations.even_part(), now)
        is_drawn = (ranks < 1) & ~(rows.is_answered & (weight > 0))
        weight[is_drawn] = 1 / chances[is_drawn]
        return Sample(replace(rows, weight=weight), ranks, batch.carried)

    def count(self, sample: Sample, now: int) -> None:
        """Count the labels that came with their records, and keep what later ones will need."""
        if not self.windows:
            return
        rows = sample.rows
        if rows.pane[0] != NO_PANE:
            self.windows.randomness.add_records(rows, sample.counts)
        if not (self._plan.config.periods or self._gold):
            rows = replace(rows, expected=None)
        if self._gold:
            self._draw_inline(self._gold, rows, now)
        if (is_answered := rows.is_answered).any():
            self.kept.count(rows.where(is_answered))
        if not self._simulation:
            self.arrivals.remember(sample._replace(rows=rows), now)
        if is_answered.any() or self.gate.state.doubts:
            self.judge()

    def _draw_inline(self, gold: GoldSampler, rows: LabelRows, now: int) -> None:
        """Draw for the gold list from the records that come with a verdict."""
        clocks = gold.advance(rows, now)
        labels = resolve(rows)
        if labels.judged_weight is not None and rows.answers is not None:
            is_undrawn = np.array([not (x and x.draw > Draw.WAITING) for x in rows.answers])
            is_judged = is_undrawn & (labels.judged_weight[:, 0] * rows.amounts > 0)
            if is_judged.any():
                gold.draw_each(labels.where(is_judged), clocks[is_judged])

    def close(self, pane: int) -> None:
        """Move on to the window that ends with a pane."""
        if self._delayed:
            self._delayed.release(pane)
        if self.windows:
            self.windows.close(pane)
        for expectation in self.expectations.learnt if self.expectations else ():
            expectation.learn(self.kept.newest_first())
        if self._gold:
            self._gold.renew_trust()
        if self.truth:
            self.truth.close(pane)

    def resume(self, now: int) -> None:
        """Work out again what follows from the rows that have been restored."""
        self.kept.recount()
        self.judge()
        if self.windows:
            self.lists.resume(now)

    def has_expired(self, now: int) -> bool:
        """Whether something has waited too long for its label or its record."""
        before = now - self.retention
        stores = (self.queue, self.stores.waiting) if self.windows else ()
        return any(store.has_any_before(before) for store in stores)

    def expire(self, now: int, read_until: int) -> None:
        """Give up what has waited for ``retention``. A label waits that long after the records
        from its time have been read. While ``audit`` is off, all is kept."""
        retention = self.retention
        if not self.windows:
            return
        self.stores.pending.sweep(now - retention)
        self.stores.waiting.sweep(min(now, read_until) - retention)
        if unanswered := self.queue.sweep(now - retention):
            self.stores.pending.hold(unanswered, None, now)

    def reviewer_figures(self) -> dict[str, ReviewerFigures]:
        figures = self.reviewers.figures()
        backlogs = self.lists.backlogs()
        return {name: x._replace(backlog=backlogs.get(name)) for name, x in figures.items()}
