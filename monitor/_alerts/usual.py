"""Remembers what the segments were like when the whole stream got its baseline."""

import numpy as np

from mlquantify.typing import Floats, Ints
from monitor._alerts.baselines import Baselines, starting_baselines
from monitor._base.state import State, States
from monitor._data.batch import SegmentKey
from monitor._data.figures import Usual, UsualSegment
from monitor._data.rows import WHOLE
from monitor._estimate.window import SolvedWindow
from monitor._plan.plan import Plan


class UsualState(State):
    stepwise = True

    windows: int = 0
    """How many it has been learnt from."""
    segments: dict[SegmentKey, UsualSegment] = {}
    """Windows' figures share it, so it is replaced and never changed."""
    former: dict[int, Floats] = {}
    """By row, the baseline that a segment had before it was accepted without the whole stream."""


class UsualTraffic:
    """It is the reference's where that says, and otherwise that of the first windows."""

    def __init__(self, plan: Plan, states: States, baselines: Baselines) -> None:
        self._plan = plan
        self._index = plan.index
        self._baselines = baselines
        self._of_reference = _of_reference(plan)
        self.state = states.keep("usual_traffic", UsualState())

    def wants(self, window: SolvedWindow) -> bool:
        """Whether it is the first, or one of the next few that do not overlap."""
        config = self._plan.config
        is_apart = (window.pane.number + 1) % config.window.panes == 0
        is_due = not self.state.windows or is_apart
        is_learning = self.state.windows < config.alerts.learn_windows
        return bool(config.segment_by) and is_learning and is_due and window.is_complete

    def learn(self, window: SolvedWindow) -> None:
        weights = window.weight[:: self._index.problems].tolist()
        shares = self._index.by_class(window.uncertainty.shares)
        if not weights[WHOLE] or np.isnan(shares[WHOLE]).all():
            return
        shares = np.nan_to_num(np.where(np.isnan(shares), shares[WHOLE], shares))
        segments = dict(self.state.segments)
        for key, weight, own in zip(window.segments[1:], weights[1:], shares[1:], strict=True):
            before = segments.get(key, UsualSegment(0.0, own))
            if total := before.weight + weight:
                mean = (before.weight * before.shares + weight * own) / total
                segments[key] = UsualSegment(total, mean)
        heaviest = sorted(segments.items(), key=lambda item: (-item[1].weight, item[0]))
        self.state.segments = dict(heaviest[: self._plan.slots])
        self.state.windows += 1

    def note_accepted(self, rows: Ints) -> None:
        """Take the rows that are about to get new baselines."""
        if WHOLE in rows:
            self.forget(rows)
            return
        for row, baseline in zip(rows.tolist(), self._baselines.shares(rows), strict=True):
            if not np.isnan(baseline[0]):
                self.state.former.setdefault(row, baseline)

    def forget(self, rows: Ints) -> None:
        state = self.state
        if WHOLE in rows:
            state.windows = 0
            state.segments = {}
            state.former = {}
        for row in state.former.keys() & rows.tolist():
            del state.former[row]

    def of(self, rows: Ints, baseline: Floats) -> Usual:
        """What a window with these rows and baselines is compared with."""
        origin = baseline
        if former := self.state.former:
            pairs = zip(rows.tolist(), baseline, strict=True)
            origin = np.array([former.get(row, today) for row, today in pairs])
        is_measured = self._baselines.state.measured[WHOLE]
        segments = {} if is_measured else self._of_reference
        return Usual(segments or self.state.segments, self._index.by_class(origin))


def _of_reference(plan: Plan) -> dict[SegmentKey, UsualSegment]:
    """It is empty unless the baseline is the reference's mix, and its segments add up to that."""
    model, *other_labels = plan.model.problems
    _, _, follows_reference = starting_baselines(plan)
    is_alike = model.segment_by == plan.config.segment_by and not plan.config.weight_by
    if other_labels or model.weighted or not (is_alike and follows_reference.all()):
        return {}
    segments = {
        key: UsualSegment(float(sum(reference.counts)), reference.known_mix.shares)
        for key, reference in model.segments.items()
    }
    return segments if sum(x.weight for x in segments.values()) == sum(model.counts) else {}
