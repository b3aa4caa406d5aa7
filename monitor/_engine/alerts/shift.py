"""``shift``: a class's true share is, with confidence, beyond its tolerance from the baseline."""

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty
from monitor._engine.alerts.base import DIRECTIONS, SIGNS, Context, Kind
from monitor._engine.baselines import clip
from monitor._engine.windows import Alert, Solved, Subject, share_text
from monitor._model.methods import RECIPES
from monitor._state import State

# The reference's error is the same at every look, so it gets a plain confidence level.
_FIXED_ERROR_CHANCE = 0.05
# A stream that has not moved at all must stay quiet for nearly any reference. It may use this
# much of the false-alarm budget, and at most this chance for one reference.
_SHARE_OF_BUDGET = 0.05
_UNLUCKY_REFERENCE = 2e-5
# To clear, the estimate must fall back by this many of its standard errors, and this fraction.
_HYSTERESIS_ERRORS, _HYSTERESIS_FRACTION = 4.5, 0.2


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
        noise = wide.window_variance(share) + share * (1 - share) / wide.records
        return noise, fixed + variance[..., None]

    def z(tail: Floats) -> Floats:
        return -ndtri(tail / tests)[:, None, None]

    noise, fixed = variances(clip(start + SIGNS * allowed, 0, 1))
    beyond = allowed + np.sqrt(
        z(chance) ** 2 * noise + z(_FIXED_ERROR_CHANCE / segments) ** 2 * fixed
    )
    quiet = z(np.minimum(_SHARE_OF_BUDGET * chance, _UNLUCKY_REFERENCE / segments))
    # Few records make counts skewed, so the variance is also taken where the alert would fire.
    at_rest = sum(variances(start), np.zeros(1))
    reached = sum(variances(clip(start + SIGNS * quiet * np.sqrt(at_rest) / 2, 0, 1)), np.zeros(1))
    fire = np.maximum(beyond, quiet * np.sqrt(np.maximum(at_rest, reached)))
    gap = np.maximum(_HYSTERESIS_ERRORS * np.sqrt(noise), _HYSTERESIS_FRACTION * fire)
    return fire, np.maximum(fire - gap, allowed / 2)


class ShiftState(State):
    firing: Bools


class Shift(Kind):
    name, uses_baseline = "shift", True
    state: ShiftState

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._classes, self._tolerances = context.plan.model.classes, context.tolerances
        self.state = ShiftState(np.zeros((context.slots, len(self._classes), 2), dtype=bool))

    def update(self, window: Solved, score: Floats | None) -> None:
        if not window.complete:
            return
        slots, found, baselines = window.slots, window.uncertainty, self._context.baselines.state
        baseline, measured, was = (
            baselines.centre[slots],
            baselines.measured[slots],
            self.state.firing[slots],
        )
        allowed = self._tolerances.around(start := clip(baseline, 0, 1))
        beyond = (found.shares - start)[..., None] * SIGNS > allowed
        beyond &= self._tolerances.watched
        if not (was.any() or beyond.any()):
            return
        shared, chance = measured & ~baselines.carried[slots], self._context.chance(window)
        fire, clear = thresholds(
            found, baseline, baselines.variance[slots], shared, allowed, chance, window.peers
        )
        distance = (found.centre - baseline)[..., None] * SIGNS
        # A plain count is biased, so it can only be compared with its own earlier value.
        corrects = np.array([RECIPES[key].corrects for key in window.estimates])[window.primary]
        distance[~(corrects | measured)] = np.nan
        stays = ~(distance < clear) & self._tolerances.watched
        now = self.state.firing[slots] = np.where(was, stays, beyond & (distance > fire))
        for row, c, side in np.argwhere(now != was).tolist():
            subject = Subject(int(slots[row]), "shift", self._classes[c], DIRECTIONS[side])
            if now[row, c, side]:
                self._active.fire(self._alert(window, row, c, subject))
            else:
                self._active.clear(subject)

    def _alert(self, window: Solved, row: int, c: int, subject: Subject) -> Alert:
        share = window.uncertainty.shares[row, c]
        baseline = self._context.baselines.shares(window.slots[[row]])[0, c]
        message = (
            f"The true share of {subject.class_name!r}{window.place(row)} is about "
            f"{share_text(share)}, {subject.direction} from {share_text(baseline)} by more than "
            f"the tolerance of {self._tolerances.of_class[c]}. Look for the cause in the traffic; "
            "if it is the new normal, accept it as the baseline."
        )
        return Alert(subject, window.segments[row], window.primary_of(row) or "", message)

    def forget(self, slots: list[int]) -> None:
        self.state.firing[slots] = False
