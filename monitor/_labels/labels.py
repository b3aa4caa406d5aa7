"""The stage of labels, which puts its parts together."""

import sqlite3
from dataclasses import replace

import numpy as np

from mlquantify.typing import Ints
from monitor._base.state import States
from monitor._data.answers import ReviewerFigures
from monitor._data.batch import Batch
from monitor._data.counters import Counters
from monitor._data.label_rows import LabelRows
from monitor._labels.correction import WindowCorrection
from monitor._labels.expectation import Expectations
from monitor._labels.gold import GoldSampler
from monitor._labels.join import LabelJoiner
from monitor._labels.kept import KeptLabels
from monitor._labels.lists import ReviewLists
from monitor._labels.panel import Panel
from monitor._labels.reviewers import Reviewers
from monitor._labels.sample import ReviewSampler, Sample
from monitor._labels.simulation import DelayedLabels, Simulation, Thinning, TruthSums
from monitor._labels.sums import LabelCache
from monitor._labels.windows import WindowLabels
from monitor._plan.plan import Plan
from monitor._store.label_rows import LabelStore
from monitor._store.queue import ReviewQueue
from monitor._tally.segments import Slots


class Labels:
    """It is there even while ``audit`` is off, so that the rows which are kept still count."""

    def __init__(
        self,
        plan: Plan,
        db: sqlite3.Connection,
        states: States,
        counters: Counters,
        slots: Slots,
        days: LabelCache,
        simulation: Simulation | None,
    ) -> None:
        audit = plan.config.audit
        self._plan = plan
        self._simulation = simulation
        self.panel = Panel(audit, plan.index)
        self.reviewers = Reviewers(self.panel, plan.config.confidence)
        caches: list[LabelCache] = [self.reviewers, days]
        self.expectations = None
        if (audit and audit.review) or plan.config.periods:
            self.expectations = Expectations(plan, states)
            caches += self.expectations.learnt
        self.windows = WindowLabels(plan, states) if audit else None
        self.correction = WindowCorrection(plan, self.windows) if self.windows else None
        self._delayed = None
        if self.windows and simulation and simulation.delay:
            self._delayed = DelayedLabels(self.windows, simulation.delay * plan.config.window.panes)
        if self.windows:
            caches.append(self._delayed or self.windows)
        self.kept = KeptLabels(LabelStore(db, counters), self.panel, caches)
        self.truth = TruthSums(plan) if simulation and simulation.knows_truth else None
        self._thinning = Thinning(simulation) if simulation and simulation.fraction < 1 else None
        seed = simulation.seed if simulation else 0
        self._review = ReviewSampler(audit.review, seed, states) if audit and audit.review else None
        self._gold = None
        self.lists = None
        self.joiner = None
        if audit:
            if audit.gold_budget:
                self._gold = GoldSampler(audit, self.reviewers, seed, states)
            queue = ReviewQueue(db, audit, counters)
            self.lists = ReviewLists(audit, queue, self.kept, self._gold, counters)
            self.joiner = LabelJoiner(plan, db, self.kept, self.lists, slots, counters)

    @property
    def needs_records(self) -> bool:
        return bool(self.windows or self.expectations or self.truth)

    @property
    def is_biased(self) -> bool:
        return bool(self.windows and self.windows.randomness.state.biased.any())

    def sample(self, batch: Batch, panes: Ints, slots: Ints | None, now: int) -> Sample:
        """Make rows of records that have been tallied, and give each its chance of a label."""
        config = self._plan.config
        names = np.array(list(config.models), dtype=object)
        rows = LabelRows.of(
            batch,
            config.segment_by,
            pane=panes,
            slot=slots,
            version=None if batch.version is None else names[batch.version],
            expected=self.expectations.of(batch) if self.expectations else None,
        )
        if self.truth:
            self.truth.add(self.panel.resolve(rows))
        if self._review:
            return self._chosen(rows, batch, now)
        return Sample(self._thinning(rows) if self._thinning else rows)

    def _chosen(self, rows: LabelRows, batch: Batch, now: int) -> Sample:
        """Draw the review sample.

        A label counts if its record was chosen, or if it states its chance. Why any other record
        has one is not known. Simulated reviewers answer only the chosen ones.
        """
        assert self._review
        assert self.expectations
        weight = np.zeros(len(rows))
        if batch.weight is not None and not self._simulation:
            weight = np.nan_to_num(batch.weight)
        eligible = ~(rows.is_answered & (weight > 0))
        usual = self.expectations.usual_shares()
        chances, ranks = self._review.draw(
            rows, eligible, usual, self.expectations.even_part(), now
        )
        weight[ranks < 1] = 1 / chances[ranks < 1]
        return Sample(replace(rows, weight=weight), ranks, batch.carried)

    def count(self, sample: Sample, now: int) -> None:
        """Count the labels that came with their records, and keep what later ones will need."""
        if not (self.windows and self.joiner):
            return
        rows = sample.rows
        self.windows.randomness.add_records(rows)
        if not (self._plan.config.periods or self._gold):
            rows = replace(rows, expected=None)
        if self._gold:
            self._draw_inline(self._gold, rows, now)
        if (is_answered := rows.is_answered).any():
            self.kept.count(rows.where(is_answered))
        if not self._simulation:
            self.joiner.remember(sample._replace(rows=rows), now)

    def _draw_inline(self, gold: GoldSampler, rows: LabelRows, now: int) -> None:
        """Draw for the gold list from the records that come with a verdict."""
        clocks = gold.advance(rows, now)
        labels = self.panel.resolve(rows)
        if labels.judged_weight is not None:
            is_judged = labels.judged_weight[:, 0] * rows.amounts > 0
            if is_judged.any():
                gold.draw_each(labels.where(is_judged), clocks[is_judged])

    def close(self, pane: int) -> None:
        """Move on to the window that ends with a pane."""
        if self._delayed:
            self._delayed.release(pane)
        if self.windows:
            self.windows.close(pane)
        for expectation in self.expectations.learnt if self.expectations else ():
            expectation.learn()
        if self._gold:
            self._gold.renew_trust()
        if self.truth:
            self.truth.close(pane)

    def resume(self, now: int) -> None:
        """Work out again what follows from the rows that have been restored."""
        self.kept.recount(np.zeros(0, dtype=np.int64))
        if self.lists:
            self.lists.resume(now)

    def reviewer_figures(self) -> dict[str, ReviewerFigures]:
        figures = self.reviewers.figures()
        backlogs = self.lists.backlogs() if self.lists else {}
        return {name: x._replace(backlog=backlogs.get(name)) for name, x in figures.items()}
