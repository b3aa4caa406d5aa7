"""The two tests of a move: by one window alone, and by evidence that adds up over windows.

Drift's error is no matter of chance, and allowing for all of it would miss most real moves. Both
allow for one standard deviation of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty
from monitor._alerts.tolerances import SIGNS, Tolerances
from monitor._base.arrays import clip
from monitor._config.stream import StreamConfig

# The reference's error is the same at every look, so it gets a plain confidence level.
_FIXED_ERROR_CHANCE = 0.05
# A stream that has not moved at all must stay quiet for nearly any reference. It may use this
# much of the false-alarm budget, and at most this chance for one reference.
_SHARE_OF_BUDGET = 0.05
UNLUCKY_REFERENCE = 2e-5
# To clear, the estimate must fall back by this many of its standard errors, and this fraction.
_HYSTERESIS_ERRORS = 4.5
_HYSTERESIS_FRACTION = 0.2
_STAYS = 2 / 3
"""Once an alert fires, evidence counts for it from this part of the usual distance."""
_LASTING_ERRORS = 1.5
"""With labels, a window draws on those before it, so that its noise lasts for some windows.
Evidence then counts only from this many of its standard errors."""


@dataclass(frozen=True, eq=False)
class MoveTest:
    """Of some rows' estimates. Its results are by row, class and direction."""

    estimate: Uncertainty
    baseline: Floats
    origin: Floats
    variance: Floats
    """Where the estimates would lie if nothing had moved, and how well that is known."""
    is_measured: Bools
    """Whether the origin has the estimates' own bias, so that the reference's error cancels."""
    has_labels: Bools
    tolerances: Tolerances
    chance: Floats
    """What each row may spend on this look."""
    peers: Floats
    """How many rows share a confidence level with each."""

    @classmethod
    def joined(cls, tests: Sequence[Self]) -> Self:
        """Tests of the same rows, one after another. One call costs much less than two."""
        first = tests[0]
        if len(tests) == 1:
            return first
        arrays = ("baseline", "origin", "variance", "is_measured", "has_labels", "chance", "peers")
        columns = {x: np.concatenate([getattr(test, x) for test in tests]) for x in arrays}
        rows = np.tile(np.arange(len(first.origin)), len(tests))
        tolerances = (
            first.tolerances if len(first.tolerances.watched) == 1 else first.tolerances[rows]
        )
        estimate = Uncertainty.joined([test.estimate for test in tests])
        return cls(estimate=estimate, tolerances=tolerances, **columns)

    @cached_property
    def distance(self) -> Floats:
        """No share moves by more than 1, wherever an ill-conditioned estimate lies."""
        return clip(self.estimate.centre - self.origin, -1, 1)[..., None] * SIGNS

    @cached_property
    def _wide(self) -> Uncertainty:
        return Uncertainty(*(column[..., None] for column in vars(self.estimate).values()))

    @cached_property
    def _start(self) -> Floats:
        return clip(self.baseline, 0, 1)[..., None]

    @property
    def _tests(self) -> int:
        k = self.baseline.shape[1]
        return 2 if k == 2 else 2 * k

    def _noise(self, share: Floats) -> Floats:
        """How much a window's estimate would vary if the stream's rate were ``share``."""
        share = clip(share, 0, 1)
        return self._wide.window_variance(share) + share * (1 - share) / self._wide.records + 1e-30

    def _variances(self, share: Floats) -> tuple[Floats, Floats]:
        """The noise at a share, and the error that is the same in every window."""
        wide = self._wide
        # Against an origin that was measured, the reference's error only scales the distance.
        scaling = (share - self._start) ** 2 * (wide.own_error + wide.rest_error)
        fixed = np.where(self.is_measured[:, None, None], scaling, wide.reference_variance(share))
        return self._noise(share), fixed + self.variance[..., None]

    def _fixed(self, share: Floats, phases: float) -> Floats:
        """The error of the origin and of the reference, which never averages out."""
        of_reference = self._wide.reference_variance(clip(share, 0, 1))
        return self.variance[..., None] / phases + ~self.is_measured[:, None, None] * of_reference

    def may_be_far(self) -> bool:
        """A quick bound on whether any distance is beyond :meth:`thresholds`."""
        least = ndtri(UNLUCKY_REFERENCE) ** 2 * self._noise(self._start)
        return bool((self.distance**2 > least).any())

    def thresholds(self) -> tuple[Floats, Floats]:
        """The distances at which one window fires an alert, and clears it."""
        start = self._start
        limit = self.tolerances.around(start[..., 0])

        def z(tail: Floats) -> Floats:
            return -ndtri(tail / self._tests)[:, None, None]

        noise, fixed = self._variances(clip(start + SIGNS * limit, 0, 1))
        beyond = limit + np.sqrt(
            z(self.chance) ** 2 * noise
            + z(_FIXED_ERROR_CHANCE / self.peers) ** 2 * fixed
            + self._wide.drift
        )
        quiet = z(np.minimum(_SHARE_OF_BUDGET * self.chance, UNLUCKY_REFERENCE / self.peers))
        # Few records make counts skewed, so the variance is also taken where the alert would fire.
        at_rest = np.add(*self._variances(start))
        reached = np.add(*self._variances(clip(start + SIGNS * quiet * np.sqrt(at_rest) / 2, 0, 1)))
        fire = np.maximum(beyond, quiet * np.sqrt(np.maximum(at_rest, reached)))
        gap = np.maximum(_HYSTERESIS_ERRORS * np.sqrt(noise), _HYSTERESIS_FRACTION * fire)
        return fire, np.maximum(fire - gap, limit / 2)

    def evidence(self, phases: float, firing: Bools | bool = False) -> Floats:
        """The window's log-likelihood ratio for twice the limit, against the move that is ignored.

        A seasonal baseline has this many ``phases``, whose errors partly cancel.
        """
        wide = self._wide
        start = self._start
        variance = self.variance[..., None]
        limit = self.tolerances.around(np.maximum(start[..., 0], 2 * np.sqrt(self.variance)))
        ignored = self.tolerances.ignored * limit
        half = limit - ignored / 2
        errors = -ndtri(UNLUCKY_REFERENCE / self.peers)[:, None, None]
        # A rare class's errors grow with its share, so they are taken half way to where they reach.
        reach = errors * np.sqrt(self._fixed(start, phases))
        reach = np.maximum(reach, errors * np.sqrt(self._fixed(start + SIGNS * reach / 2, phases)))
        if self.has_labels.any():
            lasting = _LASTING_ERRORS * np.sqrt(
                np.maximum(self._noise(start), self._noise(start + SIGNS * limit))
            )
            reach = np.hypot(reach, self.has_labels[:, None, None] * lasting)
        boundary = ignored + np.maximum(half, reach)
        boundary = np.maximum(boundary * np.where(firing, _STAYS, 1), np.sqrt(wide.drift))
        seasonal = variance * (phases > 1)

        def score(moved: Floats) -> Floats:
            # A phase's baseline that came out too low also seems more precise than it is. So the
            # variances are taken where it would be if it had its part in what is left unexplained.
            share = start + SIGNS * moved
            noise = self._noise(share)
            if phases > 1:
                lift = SIGNS * (self.distance - moved) * seasonal / (seasonal + noise)
                growth = np.maximum(self._noise(start + lift) / self._noise(start), 1)
                noise = np.maximum(self._noise(share + lift), noise) + seasonal * growth
            return (self.distance - moved) / noise

        # A rare class's variance grows with its share, so the ratio is the integral of the score
        # between the two moves (Wedderburn, 1974), here by Gauss's rule with two points.
        return half * (score(boundary - half / np.sqrt(3)) + score(boundary + half / np.sqrt(3)))

    def needed(self, panes: int) -> Floats:
        """The evidence at which an alert fires."""
        return np.log(self._tests / (self.chance * min(panes, 10)))[:, None, None]


def uncounted(panes: int) -> float:
    """The part of the latest window's evidence that only later steps would add to the sum."""
    return (panes - 1) / (2 * panes)


def phases_of(config: StreamConfig, gap: float) -> float:
    """The windows in a season, if records come ``gap`` apart."""
    size = config.window.size
    return max((config.alerts.season or 0) / max(size.amount * (1 if size.is_time else gap), 1), 1)
