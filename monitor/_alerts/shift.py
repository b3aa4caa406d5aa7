"""``shift``: a class's true share has, with confidence, moved from its baseline by its limit."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Bools, Floats, Ints
from monitor._alerts.causes import segments_behind
from monitor._alerts.kind import DIRECTIONS, Context, Kind
from monitor._alerts.move_tests import UNLUCKY_REFERENCE, MoveTest, phases_of, uncounted
from monitor._alerts.tolerances import SIGNS, tolerance_of
from monitor._base.arrays import clip
from monitor._base.state import State
from monitor._data.alerts import Ending, ShareFacts, ShiftFacts, Subject
from monitor._data.evidence import Evidence
from monitor._data.rows import WHOLE
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import BLEND, RECIPES

_SHOWN_PART = 0.5
"""The share that is shown must itself have moved by this part of the limit, or by a tolerance."""
_HOPELESS = 0.2
"""With a larger standard error, a reference cannot even tell how far a move is."""


class ShiftState(State):
    stepwise = True

    firing: Bools
    evidence: Floats
    """Page's sum of the log-likelihood ratios, which never goes below 0."""
    moves: Floats
    """By row and class: the latest move that was tested, which a new model takes over."""
    settings: str = ""


class Shift(Kind):
    name = "shift"
    uses_baseline = True
    pages = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._baselines = context.baselines
        sizes = {"tolerance", "catch", "direction", "classes", "baseline", "season", "method"}
        self._settings = repr([x for x in self._plan.config.alerts if x[0] in sizes])
        shape = (self._plan.rows, self._index.k, 2)
        self.state = context.states.keep(
            "shift", ShiftState(np.zeros(shape, bool), np.zeros(shape), np.zeros(shape[:2]))
        )

    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        if not window.is_complete:
            return
        ending = Ending.RECOVERED
        if self.state.settings not in ("", self._settings):
            ending = Ending.RESET
            self.state.evidence[:] = 0
        self.state.settings = self._settings
        rows = window.rows
        tolerances = self._baselines.tolerances.of_rows(rows)
        baseline = self._baselines.shares(rows)
        moves = (window.uncertainty.shares - baseline)[..., None] * SIGNS
        catches = self._index.by_row(self._plan.catches, len(rows))[:, None, None]
        least = np.maximum(tolerances.ignored, _SHOWN_PART) * tolerances.around(baseline)
        # A `catch` need not wait for the blend, which takes a small move partly for drift.
        is_catch = catches & (tolerances.ignored < 1)
        shows = ((moves > least) | is_catch) & tolerances.watched
        is_back = (moves <= 0) & ~is_catch
        was = self.state.firing[rows]
        is_tested = (shows | was | (self.state.evidence[rows] > 0)).any(axis=(1, 2))
        if not (is_tested.any() or self._context.unknown_versions.state.blamed):
            return
        at = np.flatnonzero(is_tested)
        now = was.copy()
        now[at] = self._firing(window, at, shows[at], is_back[at])
        if ending == Ending.RECOVERED and (was & ~now).any():
            now |= was & (moves > 0) & self._are_broken(window)[:, None, None]
        now &= tolerances.watched
        now &= ~self._put_down_to_versions(window, now & ~was, moves)
        self.state.firing[rows] = now
        for row, c, side in np.argwhere(now != was).tolist():
            subject = self._active.subject(rows[row], self.name, c, DIRECTIONS[side])
            if now[row, c, side]:
                facts = self._facts(window, row, c, subject, baseline[:, c])
                self._active.fire(window, row, subject, window.primary_of(row) or "", facts)
            else:
                self._active.clear(subject, ending)

    def _are_broken(self, window: SolvedWindow) -> Bools:
        """The rows that go by scores under an ``anomaly``. Those cannot show a move as small."""
        broken = self._active.rows(["anomaly"])
        is_broken = np.isin(window.rows, broken)
        is_broken |= np.isin(window.rows % self._index.problems, broken)
        return is_broken & (window.evidence != Evidence.LABELS)

    def _put_down_to_versions(self, window: SolvedWindow, new: Bools, moves: Floats) -> Bools:
        """Those of the new alerts that are left to ``anomaly``, which names the version."""
        versions = self._context.unknown_versions
        if "anomaly" not in self._plan.config.alerts.kinds:
            return np.zeros_like(new)
        rows = window.rows
        is_explained = versions.explain(window, moves)
        is_explained &= (window.evidence != Evidence.LABELS)[:, None, None]
        was_blamed = np.isin(rows, list(versions.state.blamed))
        lingers = was_blamed[:, None, None] & (self.state.evidence[rows] > 0)
        is_blamed = (is_explained & (new | lingers)).any(axis=(1, 2))
        versions.state.blamed -= set(rows.tolist())
        versions.state.blamed |= set(rows[is_blamed].tolist())
        self.state.evidence[rows[was_blamed & ~is_blamed]] = 0
        return new & (is_blamed | was_blamed)[:, None, None]

    def _firing(self, window: SolvedWindow, at: Ints, shows: Bools, is_back: Bools) -> Bools:
        """Which alerts fire at some positions. ``shows`` and ``is_back`` say where the share that
        is shown has moved, and where it is back at its baseline."""
        rows = window.rows[at]
        panes = self._plan.config.window.panes
        phases = phases_of(self._plan.config, self._context.rate.gap or 0)
        was = self.state.firing[rows]
        by_baseline = self._from_baseline(window, at)
        is_new_model = self._baselines.past.is_new(window.pane.number)
        if is_new_model and len(window.parts) == 1:
            self._hand_over(window, at[was.any(axis=(1, 2))])
        nowhere = np.zeros(len(at), bool)
        of_scores = replace(by_baseline, has_labels=nowhere)
        tests = [by_baseline]
        if window.unlabelled:  # a baseline that labels measured does not share the scores' bias
            tests.append(replace(of_scores, estimate=window.unlabelled[at], is_measured=nowhere))
        test = MoveTest.joined([*tests, *self._from_past(window, at, of_scores)])
        shape = (-1, *was.shape)
        firing = np.concatenate([was] * (len(test.origin) // len(was)))
        added = np.fmax.reduce(test.evidence(phases, firing).reshape(shape))
        is_far = np.zeros_like(was)
        is_near = is_far
        if was.any() or test.may_be_far():
            fire, clear = test.thresholds()
            is_far = np.logical_or.reduce((test.distance > fire).reshape(shape))
            is_near = ~np.logical_or.reduce((test.distance >= clear).reshape(shape))
        is_judged = ~np.isnan(added)
        added[~is_judged] = 0
        enough = by_baseline.needed(panes)
        total = clip(self.state.evidence[rows] + added / panes, 0, enough)
        is_sure = total + uncounted(panes) * added >= enough
        total = np.where(is_sure, enough, total)
        # Where no mix fits, the centre can stay far out although the share that is shown is back.
        stays = ~is_back & (~is_judged | ~is_near | (total > enough / 2))
        if is_new_model:
            stays[:] = True
        else:
            moves = test.distance[..., 0].reshape(shape[:-1])
            self.state.moves[rows] = np.where(np.isnan(moves[-1]), moves[0], moves[-1])
        now = np.where(was, stays, shows & (is_far | is_sure))
        self.state.evidence[rows] = np.where(was & ~now, 0, total)
        return now

    def _hand_over(self, window: SolvedWindow, at: Ints) -> None:
        """Give a new model a past from which the alerts that fire have moved as far as before, so
        that its reference's own error does not end them."""
        past = self._baselines.past
        rows = window.rows[at]
        estimate = window.by_mix[at]
        estimate = replace(estimate, centre=estimate.centre - self.state.moves[rows])
        is_wanted = (past.state.weights[rows] == 0) & ~np.isnan(estimate.centre[:, 0])
        past.add(rows[is_wanted], estimate[is_wanted])

    def _from_baseline(self, window: SolvedWindow, at: Ints) -> MoveTest:
        state = self._baselines.state
        rows = window.rows[at]
        primary = window.primary[at]
        corrects = np.array([RECIPES[key].corrects for key in window.estimates])[primary]
        is_blend = np.array([key == BLEND for key in window.estimates])[primary]
        # A plain count is biased, so it can only be compared with its own earlier value.
        is_comparable = state.measured[rows] | corrects
        # Unless there is a `catch`, the blend measured the baseline, and WMM measures the move.
        is_other_method = is_blend & (window.evidence[at] == Evidence.SCORES)
        is_other_method &= ~self._plan.catches[rows % self._index.problems]
        is_alike = ~(state.carried[rows] | is_other_method | (len(window.parts) > 1))
        return MoveTest(
            estimate=window.watched[at],
            baseline=state.centre[rows],
            origin=np.where(is_comparable[:, None], state.centre[rows], np.nan),
            variance=state.variance[rows],
            is_measured=state.measured[rows] & is_alike,
            has_labels=window.evidence[at] == Evidence.LABELS,
            tolerances=self._baselines.tolerances.of_rows(rows),
            chance=self._context.chance(window)[at],
            peers=window.peers[at],
        )

    def _from_past(self, window: SolvedWindow, at: Ints, by_baseline: MoveTest) -> list[MoveTest]:
        """The same test from the stream's own past, if it has one. That counts only as far from
        the baseline as the reference's error could have put it."""
        origin, variance = self._baselines.past.of(window.rows[at])
        estimate = window.by_mix[at]
        if np.isnan(origin + estimate.centre).all():
            return []
        error = estimate.reference_variance(clip(by_baseline.baseline, 0, 1)) + by_baseline.variance
        reach = -ndtri(UNLUCKY_REFERENCE) * np.sqrt(error)
        # A past that no share could have shows that the reference errs more than it knows.
        is_hopeless = (error > _HOPELESS**2) | (np.abs(origin - 0.5) > 0.5 + reach / 2)
        origin = np.clip(origin, by_baseline.origin - reach, by_baseline.origin + reach)
        origin[is_hopeless.any(axis=1)] = np.nan
        is_measured = np.ones(len(at), bool)
        return [
            replace(
                by_baseline,
                estimate=estimate,
                origin=origin,
                variance=variance,
                is_measured=is_measured,
            )
        ]

    def _facts(
        self, window: SolvedWindow, at: int, c: int, subject: Subject, baselines: Floats
    ) -> ShiftFacts:
        shares = window.uncertainty.shares[:, c]
        lower, upper = window.uncertainty[[at]].interval(self._plan.config.confidence)
        share = ShareFacts(*map(float, (shares[at], lower[0, c], upper[0, c], baselines[at])))
        causes = []
        if subject.slot == WHOLE:
            rows = slice(at, None, self._index.problems)
            slots = segments_behind(window.weight[rows], (shares - baselines)[rows])
            causes = [self._plan.named(window.segments[slot]) for slot in slots]
        tolerance = tolerance_of(self._plan, subject.class_name)
        return ShiftFacts(
            share, str(tolerance or ""), bool(tolerance and tolerance.is_catch), causes
        )

    def is_brewing(self, rows: Ints) -> Bools:
        return self.state.evidence[rows].max(axis=(1, 2)) > 0

    def forget(self, rows: Ints) -> None:
        self._context.unknown_versions.state.blamed -= set(rows.tolist())
        self.state.firing[rows] = False
        self.state.evidence[rows] = 0
