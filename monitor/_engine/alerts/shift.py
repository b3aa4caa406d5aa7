"""``shift``: a class's true share is, with confidence, beyond its tolerance from the baseline."""

import numpy as np
from scipy.special import ndtr, ndtri

from mlquantify.typing import Bools, Floats, Ints
from mlquantify.uncertainty import Uncertainty
from monitor._base.errors import listed
from monitor._base.shares import share_text, span_text
from monitor._base.state import State
from monitor._config.stream import StreamConfig
from monitor._engine.alerts.base import DIRECTIONS, Context, Kind
from monitor._engine.alerts.baselines import SIGNS, Tolerances, clip
from monitor._engine.alerts.causes import segments_behind
from monitor._engine.windows import Alert, Document, Solved, Subject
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


def _noise(found: Uncertainty, share: Floats) -> Floats:
    """How much a window's estimate would vary if the stream's rate were ``share``."""
    share = clip(share, 0, 1)
    return found.window_variance(share) + share * (1 - share) / found.records + 1e-30


def thresholds(
    found: Uncertainty,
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
    wide = Uncertainty(*(column[..., None] for column in vars(found).values()))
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
    found: Uncertainty,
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
    wide = Uncertainty(*(column[..., None] for column in vars(found).values()))
    start = clip(baseline, 0, 1)[..., None]
    own = variance[..., None]
    move = 2 * tolerances.around(np.maximum(start[..., 0], 2 * np.sqrt(variance))) + 1e-12
    distance = (found.centre - baseline)[..., None] * SIGNS
    fixed = own / phases + ~measured[:, None, None] * wide.reference_variance(start)
    errors = -ndtri(ndtr(-_FIXED_ERRORS) / segments)[:, None, None]
    boundary = np.maximum(_FIRES_BEYOND * move, errors * np.sqrt(fixed))
    boundary = np.hypot(boundary, DRIFT_ERRORS * np.sqrt(wide.drift))
    boundary = boundary * np.where(firing, _STAYS_BEYOND / _FIRES_BEYOND, 1)

    seasonal = own * (phases > 1)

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
    firing: Bools
    evidence: Floats
    """For `catch`: Page's sum of the log-likelihood ratios, which never goes below 0."""


class Shift(Kind):
    name = "shift"
    uses_baseline = True
    pages = True
    state: ShiftState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._classes = context.plan.model.classes
        self._tolerances = context.tolerances
        shape = (context.slots, len(self._classes), 2)
        self._gathers = self._tolerances.catches.any()
        self.state = ShiftState(np.zeros(shape, dtype=bool), np.zeros(shape))

    def update(self, window: Solved, score: Floats | None) -> None:
        if not window.complete:
            return
        slots = window.slots
        found = window.watched
        baselines = self._context.baselines.state
        baseline = baselines.centre[slots]
        measured = baselines.measured[slots]
        was = self.state.firing[slots]
        allowed = self._tolerances.around(clip(baseline, 0, 1))
        shown_move = window.uncertainty.shares - self._context.baselines.shares(slots)
        beyond = shown_move[..., None] * SIGNS > allowed
        beyond &= self._tolerances.watched
        if not (self._gathers or was.any() or beyond.any()):
            return
        shared = measured & ~baselines.carried[slots] & (len(self._context.plan.config.models) < 2)
        chance = self._context.chance(window)
        fire, clear = thresholds(
            found, baseline, baselines.variance[slots], shared, allowed, chance, window.peers
        )
        distance = (found.centre - baseline)[..., None] * SIGNS
        # A plain count is biased, so it can only be compared with its own earlier value.
        corrects = np.array([RECIPES[key].corrects for key in window.estimates])[window.primary]
        distance[~(corrects | measured)] = np.nan
        # Where no mix fits, the centre can stay far out although the share that is shown is back.
        is_back = (distance < clear) | (shown_move[..., None] * SIGNS <= 0)
        stays = ~is_back & self._tolerances.watched
        now = np.where(was, stays, beyond & (distance > fire))
        if self._gathers:
            config = self._context.plan.config
            tolerances = self._tolerances
            phases = phases_of(config, self._context.budget.gap)
            given = (baseline, baselines.variance[slots], shared, tolerances, phases, window.peers)
            panes = config.window.panes
            added = np.where(np.isnan(distance), 0, evidence(found, *given, was))
            enough = needed(chance * min(panes, 10), len(self._classes))
            total = clip(self.state.evidence[slots] + added / panes, 0, enough)
            is_sure = total + uncounted(panes) * added >= enough
            total = np.where(is_sure, enough, total) * tolerances.catches
            self.state.evidence[slots] = total
            now = np.where(tolerances.catches, np.where(was, total > 0, total >= enough), now)
        self.state.firing[slots] = now
        for row, c, side in np.argwhere(now != was).tolist():
            subject = Subject(int(slots[row]), "shift", self._classes[c], DIRECTIONS[side])
            if now[row, c, side]:
                self._active.fire(self._alert(window, row, c, subject), window)
            else:
                self._active.clear(subject)

    def _alert(self, window: Solved, row: int, c: int, subject: Subject) -> Alert:
        found = window.uncertainty
        baselines = self._context.baselines.shares(window.slots)[:, c]
        share = float(found.shares[row, c])
        baseline = float(baselines[row])
        bounds = [
            float(x[0, c]) for x in found[[row]].interval(self._context.plan.config.confidence)
        ]
        causes = [] if row else segments_behind(window, found.shares[:, c] - baselines)
        tolerance = self._tolerances.of_class[c]
        size = (
            f"towards the {tolerance} to catch"
            if tolerance.is_catch
            else f"by more than the tolerance of {tolerance}"
        )
        mostly = f" Most of it is in {listed('/'.join(key) for key in causes)}." if causes else ""
        message = (
            f"The true share of {subject.class_name!r}{window.place(row)} reached about "
            f"{share_text(share)} ({span_text(*bounds)}), {subject.direction} "
            f"from {share_text(baseline)} {size}.{mostly} Look for the cause in the traffic; if it "
            "is the new normal, accept it as the baseline."
        )
        details: Document = {"estimate": share, "interval": bounds, "baseline": baseline}
        details["segments"] = list(map(self._context.plan.named, causes))
        return Alert(subject, window.segments[row], window.primary_of(row) or "", message, details)

    def is_brewing(self, slots: Ints) -> Bools:
        return self.state.evidence[slots].max(axis=(1, 2)) > 0

    def forget(self, slots: list[int]) -> None:
        self.state.firing[slots] = False
        self.state.evidence[slots] = 0
