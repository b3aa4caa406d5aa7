"""The demo's classifier and its scripted traffic."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from river.datasets import Phishing
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from mlquantify.typing import Array, Floats
from monitor._jobs.fit import fit_model

CLASSES = ("legitimate", "phishing")
WINDOW = 2000
STEP = 1000
_USUAL_SHARE = 0.1
_REFERENCE_RECORDS = 4000


@dataclass(frozen=True)
class Act:
    title: str
    steps: int
    share: float
    broken: float = 0.0
    """The share of pages whose scores fall back on a default."""
    drift: float = 0.0
    """How strongly the traffic leans towards pages without HTTPS."""


SCRIPT = (
    Act("A normal day: 10% of the pages are phishing.", 6, _USUAL_SHARE),
    Act("A campaign starts: 30% are phishing.", 6, 0.3),
    Act("The campaign ends.", 5, _USUAL_SHARE),
    Act("The inputs drift: more pages come without HTTPS.", 5, _USUAL_SHARE, drift=3),
    Act("A fault: 20% of the requests time out, and get the score 0.5.", 4, _USUAL_SHARE, 0.2),
    Act("The fault is repaired.", 7, _USUAL_SHARE),
)


class Scenario:
    """Trains the classifier on half of the pages. The reference and the stream are independent
    draws, with replacement, from the other half."""

    def __init__(self) -> None:
        rows = list(Phishing())
        X = np.array([list(features.values()) for features, _ in rows], dtype=float)
        y = np.array([CLASSES[label] for _, label in rows])
        X_train, self._X, y_train, self._y = train_test_split(
            X, y, test_size=0.5, stratify=y, random_state=0
        )
        self._classifier = LogisticRegression().fit(X_train, y_train)
        self._https = list(rows[0][0]).index("https")
        self._rng = np.random.default_rng(0)

    def write_model(self, path: Path) -> None:
        rows = self._draw(_REFERENCE_RECORDS, _USUAL_SHARE)
        frozen = FrozenEstimator(self._classifier)
        fit_model(frozen, self._X[rows], self._y[rows], path, positive=CLASSES[1], features=True)

    def batches(self, act: Act) -> Iterator[tuple[Floats, Floats, int]]:
        """Each step's posteriors and features, and how many of its pages really are phishing."""
        for _ in range(act.steps):
            rows = self._draw(STEP, act.share, act.drift)
            proba = self._classifier.predict_proba(self._X[rows])
            proba[self._rng.random(STEP) < act.broken] = 0.5
            yield proba, self._X[rows], int(np.sum(self._y[rows] == CLASSES[1]))

    def _draw(self, n: int, share: float, drift: float = 0.0) -> Array:
        phishing = self._y == CLASSES[1]
        chance = np.where(phishing, share / phishing.sum(), (1 - share) / (~phishing).sum())
        chance *= 1 + drift * (self._X[:, self._https] == 0)
        return self._rng.choice(len(self._y), n, p=chance / chance.sum())
