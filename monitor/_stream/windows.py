"""From a closed pane to a window's figures: estimate, correct, choose the primary, and alert."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise, starmap
from typing import NamedTuple

import numpy as np

from monitor._alerts.alerts import Alerts, Judgement
from monitor._base.clock import rfc3339
from monitor._base.state import States
from monitor._data.cells import Cells
from monitor._data.figures import Figures, Shares, Truth, WindowFacts
from monitor._data.rows import WHOLE
from monitor._estimate.by_class import by_class, in_records
from monitor._estimate.estimates import Stack
from monitor._estimate.primary import PrimaryChooser
from monitor._estimate.solving import Solvers, version_figures
from monitor._estimate.window import Pane, SolvedWindow
from monitor._labels.labels import Labels
from monitor._plan.layout import RECORDS, REJECTED, UNANSWERED
from monitor._plan.plan import Plan
from monitor._tally.segments import Slots
from monitor._tally.timeline import Timeline

_NUMBERS_PER_WINDOW = 500
"""What a window's own objects weigh."""
_ROUNDING = 1e-4


class Closing(NamedTuple):
    """What is known as a pane closes."""

    pane: Pane
    tallies: Cells
    """Of the window that ends with it."""
    end_time: int
    is_judged: bool
    truth: Truth | None

    @property
    def size(self) -> int:
        """About how many numbers it takes to solve."""
        return self.tallies.sums.size + _NUMBERS_PER_WINDOW


class Windows:
    def __init__(
        self, plan: Plan, states: States, timeline: Timeline, slots: Slots, labels: Labels
    ) -> None:
        self._plan = plan
        self._index = plan.index
        self._timeline = timeline
        self._slots = slots
        self._labels = labels
        self._solvers = Solvers(plan, states)
        self._primary = PrimaryChooser(plan)
        self.alerts = Alerts(plan, states)

    def close(self, closings: Sequence[Closing]) -> list[tuple[SolvedWindow, Figures]]:
        """Solve and judge some windows, in order."""
        closed = []
        for is_judged, group in groupby(closings, lambda closing: closing.is_judged):
            alike = list(group)
            for closing, window in zip(alike, self.solve(alike, is_judged), strict=True):
                if is_judged and window.is_complete and self._labels.expectations:
                    self._labels.expectations.follow(window)
                judgement = (self.alerts.judge if is_judged else self.alerts.describe)(window)
                closed.append((window, self.figures(window, judgement, closing.truth)))
        return closed

    def solve(self, closings: Sequence[Closing], is_new: bool) -> Iterator[SolvedWindow]:
        """Solve windows in one stack. Nothing is learnt from those that are not new."""
        plan = self._plan
        size = plan.config.window.size
        problems = self._index.problems
        stack = self._stack(closings, is_new)
        solution = self._solvers.solve(stack)
        estimates = solution.estimates
        if self._labels.correction:
            estimates = estimates | self._labels.correction.estimates(stack, solution)
        primary = self._primary.choose(solution, estimates, plan.main.ranked)
        by_scores = primary.uncertainty
        if self._labels.correction and self._labels.expectations:
            by_scores = self._primary.without_labels(solution)
        shown = {key: estimate.shown() for key, estimate in estimates.items()}
        for key in plan.main.label_free if plan.config.weight_by else ():
            shown[key] = in_records(estimates[key], stack.sums[:, RECORDS], solution.sizes)
        references = plan.main.reference_numbers(stack.segments)
        for closing, (_, rows) in zip(closings, stack.windows, strict=True):
            start, end = self._timeline.bounds(closing.pane.number)
            yield SolvedWindow(
                index=self._index,
                pane=closing.pane,
                start=start,
                end=end,
                is_time=size.is_time,
                end_time=closing.end_time,
                is_complete=size.is_time or end >= size.amount,
                rows=closing.tallies.rows,
                segments=stack.segments[rows.start // problems : rows.stop // problems],
                references=references[rows],
                counts=closing.tallies.sums[:, : UNANSWERED + 1].copy(),
                weight=solution.weight[rows],
                sizes=solution.sizes[rows],
                parts=[part[rows] for part in solution.parts],
                estimates={key: estimate[rows] for key, estimate in shown.items()},
                by_scores=by_scores[rows],
                primary=primary.methods[rows],
                evidence=primary.evidence[rows],
                uncertainty=primary.uncertainty[rows],
                watched=primary.watched[rows],
                by_mix=primary.by_mix[rows],
                unlabelled=primary.unlabelled and primary.unlabelled[rows],
            )

    def _stack(self, closings: Sequence[Closing], is_new: bool) -> Stack:
        rows = np.concatenate([closing.tallies.rows for closing in closings])
        edges = accumulate((len(closing.tallies.rows) for closing in closings), initial=0)
        panes = (closing.pane.number for closing in closings)
        keys = self._slots.state.keys
        return Stack(
            rows=rows,
            sums=np.concatenate([closing.tallies.sums for closing in closings]),
            windows=list(zip(panes, starmap(slice, pairwise(edges)), strict=True)),
            segments=[keys[slot] for slot in self._index.slots_of(rows).tolist()],
            least=self._plan.config.window.least_records - _ROUNDING,
            is_new=is_new,
        )

    def figures(
        self,
        window: SolvedWindow,
        judgement: Judgement,
        truth: Truth | None = None,
        is_partial: bool = False,
    ) -> Figures:
        plan = self._plan
        index = self._index
        first = slice(None, None, index.problems)  # for what every problem has alike
        by_row = Shares(
            window.estimates,
            window.primary,
            window.evidence,
            None,
            window.uncertainty,
            version_figures(window.parts),
        )
        records = window.records[first]
        unanswered = None
        if window.counts[WHOLE, UNANSWERED] or plan.model.schema.unanswered:
            unanswered = window.counts[first, UNANSWERED] / records.clip(1)
        is_own = window.references[first] >= index.problems
        scores = judgement.scores.items()
        return Figures(
            **vars(by_class(index, by_row)),
            stream=plan.name,
            index=index,
            start=rfc3339(window.start) if window.is_time else window.start,
            end=rfc3339(window.end) if window.is_time else window.end,
            end_time=window.end_time,
            segments=window.segments,
            fields=[(), *[plan.config.segment_by] * (len(records) - 1)],
            records=records,
            weight=window.weight[first],
            is_by_amount=bool(plan.config.weight_by),
            size=float(window.sizes[WHOLE]),
            covers=np.full(len(records), self._timeline.covered(window.start, window.end)),
            rejected=round(window.counts[WHOLE, REJECTED]),
            unanswered=unanswered,
            own_reference=is_own if plan.main.has_segment_references else None,
            baseline=index.by_class(judgement.baseline),
            scores={kind: np.fmax.reduce(index.by_slot(x), axis=1) for kind, x in scores},
            alerts=judgement.firing,
            window=WindowFacts(
                pane=window.pane.number,
                at=window.moment,
                is_complete=window.is_complete,
                is_partial=is_partial,
                is_judged=judgement.events is not None,
                events=judgement.events or (),
                is_watched=~np.isnan(window.watched.shares[first, 0]),
                truth=truth,
                usual=self.alerts.usual.of(window.rows, judgement.baseline),
            ),
        )

    def forget(self, slots: list[int]) -> None:
        """Forget the slots of segments that have expired."""
        self.alerts.forget(slots)
        self._solvers.forget(self._index.rows_of(slots))
        if self._labels.windows:
            self._labels.windows.forget(slots)
