"""``shift``: a class's true share is, with confidence, beyond its tolerance from the baseline."""

import numpy as np
from scipy.special import ndtr, ndtri

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.causes import segments_behind
from monitor._alerts.kind import DIRECTIONS, Context, Kind
from monitor._alerts.tolerances import SIGNS, Tolerances, tolerance_of
from monitor._base.arrays import clip
from monitor._base.state import State
from monitor._config.stream import StreamConfig
from monitor._data.alerts import ShareFacts, ShiftFacts, Subject
from monitor._data.rows import WHOLE
from monitor._estimate.window import SolvedWindow
from monitor._model.methods import RECIPES

# The reference's error is the same at every look, so it gets a plain confidence level.
_FIXED_ERROR_CHANCE = 0.05
# A stream that has not moved at all must stay quiet for nearly any reference. It may use this
# much of the false-alarm budget, and at most this chance for one reference.
_SHARE_OF_BUDGET = 0.05
_UNLUCKY_REFERENCE = 2e-5
# To clear, the estimate must fall back by this many of its standard errors, and this fraction.
_HYSTERESIS_ERRORS = 4.5
_HYSTERESIS_FRACTION = 0.2
# Drift's own error is no matter of chance, and allowing for all of it would miss most real moves.
# This many of its standard deviations keep wrong alerts on real streams under one window in 25.
DRIFT_ERRORS = 0.25
# With `catch`, the evidence is of a move of its size against one that is a twentieth of it. A move
# is taken for the former beyond the first of these parts, and once firing, beyond the second.
_FIRES_BEYOND = 0.525
_STAYS_BEYOND = 0.35
_APART = 0.95
# An error that is the same in every window never averages out, so it must be this far inside.
_FIXED_ERRORS = 3.0


def _noise(estimate: Uncertainty, share: Floats) -> Floats:
    """How much a window's estimate would vary if the stream's rate were ``share``."""
    share = clip(share, 0, 1)
    return estimate.window_variance(share) + share * (1 - share) / estimate.records + 1e-30


def thresholds(
    estimate: Uncertainty,
    baseline: Floats,
    variance: Floats,
    measured: Bools,
    allowed: Floats,
    chance: Floats,
    segments: Floats,
) -> tuple[Floats, Floats]:
    """The distances from the baseline, up and down, at which an alert fires and clears.

    ``chance`` is what each row may spend on this look, and ``segments`` is how many rows share
    a confidence level with it.
    """
    k = baseline.shape[1]
    tests = 2 if k == 2 else 2 * k
    wide = Uncertainty(*(column[..., None] for column in vars(estimate).values()))
    start = clip(baseline, 0, 1)[..., None]

    def variances(share: Floats) -> tuple[Floats, Floats]:
        # Against a baseline that was measured, the reference's error only scales the distance.
        scaling = (share - start) ** 2 * (wide.own_error + wide.rest_error)
        fixed = np.where(measured[:, None, None], scaling, wide.reference_variance(share))
        return _noise(wide, share), fixed + variance[..., None]

    def z(tail: Floats) -> Floats:
        return -ndtri(tail / tests)[:, None, None]

    noise, fixed = variances(clip(start + SIGNS * allowed, 0, 1))
    beyond = allowed + np.sqrt(
        z(chance) ** 2 * noise
        + z(_FIXED_ERROR_CHANCE / segments) ** 2 * fixed
        + DRIFT_ERRORS**2 * wide.drift
    )
    quiet = z(np.minimum(_SHARE_OF_BUDGET * chance, _UNLUCKY_REFERENCE / segments))
    # Few records make counts skewed, so the variance is also taken where the alert would fire.
    at_rest = sum(variances(start), np.zeros(1))
    reached = sum(variances(clip(start + SIGNS * quiet * np.sqrt(at_rest) / 2, 0, 1)), np.zeros(1))
    fire = np.maximum(beyond, quiet * np.sqrt(np.maximum(at_rest, reached)))
    gap = np.maximum(_HYSTERESIS_ERRORS * np.sqrt(noise), _HYSTERESIS_FRACTION * fire)
    return fire, np.maximum(fire - gap, allowed / 2)


def evidence(
    estimate: Uncertainty,
    baseline: Floats,
    variance: Floats,
    measured: Bools,
    tolerances: Tolerances,
    phases: float,
    segments: Floats,
    firing: Bools | bool = False,
) -> Floats:
    """Each window's log-likelihood ratio for a move to catch, up and down.

    A seasonal baseline has this many ``phases``, whose errors partly cancel.
    """
    wide = Uncertainty(*(column[..., None] for column in vars(estimate).values()))
    start = clip(baseline, 0, 1)[..., None]
    baseline_variance = variance[..., None]
    move = 2 * tolerances.around(np.maximum(start[..., 0], 2 * np.sqrt(variance))) + 1e-12
    distance = (estimate.centre - baseline)[..., None] * SIGNS
    fixed = baseline_variance / phases + ~measured[:, None, None] * wide.reference_variance(start)
    errors = -ndtri(ndtr(-_FIXED_ERRORS) / segments)[:, None, None]
    boundary = np.maximum(_FIRES_BEYOND * move, errors * np.sqrt(fixed))
    boundary = np.hypot(boundary, DRIFT_ERRORS * np.sqrt(wide.drift))
    boundary = boundary * np.where(firing, _STAYS_BEYOND / _FIRES_BEYOND, 1)

    seasonal = baseline_variance * (phases > 1)

    def score(moved: Floats) -> Floats:
        # A phase's baseline that came out too low also seems more precise than it is. So the
        # variances are taken where it would be if it had its part in what is left unexplained.
        share = start + SIGNS * moved
        lift = SIGNS * (distance - moved) * seasonal / (seasonal + _noise(wide, share))
        growth = np.maximum(_noise(wide, start + lift) / _noise(wide, start), 1)
        noise = np.maximum(_noise(wide, share + lift), _noise(wide, share))
        return (distance - moved) / (noise + seasonal * growth)

    # A rare class's variance grows with its share, so the ratio is the integral of the score
    # between the two moves (Wedderburn, 1974), here by Gauss's rule with two points.
    half = _APART * move / 2
    return half * (score(boundary - half / np.sqrt(3)) + score(boundary + half / np.sqrt(3)))


def uncounted(panes: int) -> float:
    """The part of the latest window's evidence that only later steps would add to the sum."""
    return (panes - 1) / (2 * panes)


def needed(chance: Floats, k: int) -> Floats:
    """The evidence at which an alert fires."""
    return np.log((2 if k == 2 else 2 * k) / chance)[:, None, None]


def phases_of(config: StreamConfig, gap: float) -> float:
    """The windows in a season, if records come ``gap`` apart."""
    size = config.window.size
    return max((config.alerts.season or 0) / max(size.amount * (1 if size.is_time else gap), 1), 1)


class ShiftState(State):
    stepwise = True

    firing: Bools
    evidence: Floats
    """For `catch`: Page's sum of the log-likelihood ratios, which never goes below 0."""


class Shift(Kind):
    name = "shift"
    uses_baseline = True
    pages = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._baselines = context.baselines
        self._gathers = self._baselines.tolerances.catches.any()
        shape = (self._plan.rows, self._index.k, 2)
        self.state = context.states.keep(
            "shift", ShiftState(np.zeros(shape, bool), np.zeros(shape))
        )

    def update(self, window: SolvedWindow, score: Floats | None) -> None:
        if not window.is_complete:
            return
        config = self._plan.config
        rows = window.rows
        estimate = window.watched
        state = self._baselines.state
        tolerances = self._baselines.tolerances.of_rows(rows)
        baseline = state.centre[rows]
        measured = state.measured[rows]
        was = self.state.firing[rows]
        allowed = tolerances.around(clip(baseline, 0, 1))
        shown_baseline = self._baselines.shares(rows)
        shown_move = (window.uncertainty.shares - shown_baseline)[..., None] * SIGNS
        beyond = (shown_move > allowed) & tolerances.watched
        if not (self._gathers or was.any() or beyond.any()):
            return
        shares_bias = measured & ~state.carried[rows] & (len(config.models) < 2)
        against = (estimate, baseline, state.variance[rows], shares_bias)
        chance = self._context.chance(window)
        fire, clear = thresholds(*against, allowed, chance, window.peers)
        distance = (estimate.centre - baseline)[..., None] * SIGNS
        # A plain count is biased, so it can only be compared with its own earlier value.
        corrects = np.array([RECIPES[key].corrects for key in window.estimates])[window.primary]
        distance[~(corrects | measured)] = np.nan
        # Where no mix fits, the centre can stay far out although the share that is shown is back.
        is_back = (distance < clear) | (shown_move <= 0)
        now = np.where(was, ~is_back & tolerances.watched, beyond & (distance > fire))
        if self._gathers:
            phases = phases_of(config, self._context.rate.gap or 0)
            panes = config.window.panes
            ratios = evidence(*against, tolerances, phases, window.peers, was)
            added = np.where(np.isnan(distance), 0, ratios)
            enough = needed(chance * min(panes, 10), self._index.k)
            total = clip(self.state.evidence[rows] + added / panes, 0, enough)
            is_sure = total + uncounted(panes) * added >= enough
            total = np.where(is_sure, enough, total) * tolerances.catches
            self.state.evidence[rows] = total
            now = np.where(tolerances.catches, np.where(was, total > 0, total >= enough), now)
        self.state.firing[rows] = now
        for at, c, side in np.argwhere(now != was).tolist():
            subject = self._active.subject(rows[at], self.name, c, DIRECTIONS[side])
            if now[at, c, side]:
                facts = self._facts(window, at, c, subject, shown_baseline[:, c])
                self._active.fire(window, at, subject, window.primary_of(at) or "", facts)
            else:
                self._active.clear(subject)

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
        return ShiftFacts(share, str(tolerance), tolerance.is_catch, causes)

    def is_brewing(self, rows: Ints) -> Bools:
        return self.state.evidence[rows].max(axis=(1, 2)) > 0

    def forget(self, rows: Ints) -> None:
        self.state.firing[rows] = False
        self.state.evidence[rows] = 0
