"""Fits the blend's constants on a folder of streams, and says how much they vary between folds.

The other benchmarks call ``cross_validated``, which gives each stream the constants that were
fitted without its fold.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

import mlquantify
from benchmarks import datasets, peer_cache
from benchmarks.streams import SIZE, RealStream
from benchmarks.tables import parser, print_table
from mlquantify.matching import Blend
from mlquantify.solvers import BlendConstants, BlendSolver, BlendStack, PastDrift
from mlquantify.uncertainty import Uncertainty, drift_quantile

LIBRARY = Path(mlquantify.__file__).parent
FOLDS = 5
# The search starts from round numbers, and is drawn back to them a little, since a few dozen
# streams say almost nothing about some constants.
START = BlendConstants(0.1, 0.1, 0.5, 0.1, 0.1, 0.3, 0.5, 0.03, 0.3, 0.3, 0.3, 1.0, 0.3, 0.5)
PULL = 0.01
# What counts beside the logarithm of the error on real streams: the log-likelihood of their truth,
# and the logarithm of the error when only the mix changes, in a series and in one window alone.
LIKELIHOOD = 0.5
SERIES = 0.2
ALONE = 0.05
LESS_TO_GO_ON = 0.25
"""The weight of the same stream with a shuffled reference, and with hard predictions."""
SHIFTED_WINDOWS = 20
LEAST_PER_CLASS = 10


@dataclass(frozen=True)
class Series:
    """Windows, with all that does not depend on the constants worked out."""

    solver: BlendSolver
    matched: Uncertainty
    moves: object
    truth: np.ndarray

    @classmethod
    def of(
        cls, reference: datasets.Labelled, records: datasets.Labelled, hard: bool = False
    ) -> Self:
        k = len(reference.classes)
        known, outputs = (x.proba.argmax(axis=1) if hard else x.proba for x in (reference, records))
        fitted = Blend().fit_outputs(known, reference.labels, range(k))
        n = len(records.labels) // SIZE
        windows = np.arange(n * SIZE) // SIZE
        tallies = fitted.representation_.tally(outputs[: n * SIZE], windows, n)
        moves, matched = fitted.solver_.read(tallies)
        truth = np.eye(k)[records.labels[: n * SIZE]].reshape(n, SIZE, k).mean(axis=1)
        return cls(fitted.solver_, matched, moves, truth)

    def estimates(self, alone: bool = False) -> Uncertainty:
        likelihood = self.solver.stack.likelihood(self.moves)
        beliefs = self.solver.stack.updated(0 * likelihood, likelihood)
        for i in () if alone else range(1, len(beliefs)):
            beliefs[i] = self.solver.stack.updated(beliefs[i - 1], likelihood[i])
        return self.solver.stack.posterior(self.moves, self.matched, beliefs)

    def log_error(self, found: Uncertainty) -> float:
        return np.log(np.abs(found.shares - self.truth).mean())

    def loss(self) -> float:
        found = self.estimates()
        scale = np.sqrt(sum(found.errors)) * drift_quantile(1 - 1 / np.e)
        surprise = np.log(scale) + np.abs(found.shares - self.truth) / scale
        return self.log_error(found) + LIKELIHOOD * surprise.mean()


@dataclass(frozen=True)
class Lesson:
    """One stream: as it came, with less to go on, and redrawn so that only the mix changes."""

    real: Series
    shuffled: Series
    hard: Series
    shifted: Series | None

    @classmethod
    def of(cls, stream: RealStream) -> Self:
        reference, records = map(datasets.from_frame, (stream.reference, stream.records))
        order = np.random.default_rng(0).permutation(len(records.labels))
        sample, pool = (records[rows] for rows in np.split(order, [len(reference.labels)]))
        shifted = None
        if min(len(rows) for part in (sample, pool) for rows in part.members) >= LEAST_PER_CLASS:
            shifted = Series.of(
                sample, pool[datasets.uniform_windows(pool, SHIFTED_WINDOWS).ravel()]
            )
        real = Series.of(reference, records)
        shuffled = replace(real, solver=replace(real.solver, past=PastDrift()))
        return cls(real, shuffled, Series.of(reference, records, hard=True), shifted)

    def loss(self) -> float:
        total = self.real.loss() + LESS_TO_GO_ON * (self.shuffled.loss() + self.hard.loss())
        if self.shifted:
            total += SERIES * self.shifted.log_error(self.shifted.estimates())
            total += ALONE * self.shifted.log_error(self.shifted.estimates(alone=True))
        return total


@contextmanager
def using(constants: BlendConstants) -> Iterator[None]:
    before = BlendStack.tuning
    BlendStack.tuning = constants
    try:
        yield
    finally:
        BlendStack.tuning = before


def fitted(lessons: Sequence[Lesson]) -> BlendConstants:
    def constants(steps: np.ndarray) -> BlendConstants:
        return BlendConstants(*(np.exp(steps) * START).tolist())

    def loss(steps: np.ndarray) -> float:
        with using(constants(steps)):
            return np.mean([lesson.loss() for lesson in lessons]) + PULL * steps @ steps

    options = {"eps": 1e-4, "ftol": 2e-5, "maxiter": 40}
    best = minimize(
        loss, np.zeros(len(START)), bounds=[(-2.25, 2.25)] * len(START), options=options
    )
    return BlendConstants(*(float(f"{value:.3g}") for value in constants(best.x)))


def by_fold(streams: Sequence[RealStream]) -> list[BlendConstants]:
    """Stream i is in fold i modulo FOLDS. The fits are kept until the model or the data change."""
    lessons = list(map(Lesson.of, streams))
    with using(START):
        losses = [f"{lesson.loss():.6f}" for lesson in lessons]
    digest = hashlib.sha256(repr([losses, FOLDS, PULL]).encode())
    kept = peer_cache.CACHE / f"folds-{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        folds = range(min(FOLDS, len(streams)))
        rests = [[x for i, x in enumerate(lessons) if i % FOLDS != fold] for fold in folds]
        with ProcessPoolExecutor() as pool:
            found = list(pool.map(fitted, rests))
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(found))
    return [BlendConstants(*values) for values in json.loads(kept.read_text())]


def cross_validated(streams: Sequence[RealStream]) -> Iterator[RealStream]:
    """While a stream is the current one, the blend has constants that it played no part in. A
    lone stream cannot be left out, and gets the shipped ones."""
    folds = by_fold(streams) if len(streams) > 1 else [BlendStack.tuning]
    for i, stream in enumerate(streams):
        with using(folds[i % FOLDS]):
            yield stream


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--write", action="store_true", help="make them the shipped constants")
    options = arguments.parse_args()
    threadpool_limits(1)
    streams = list(RealStream.all_in(options.data))
    whole = fitted(list(map(Lesson.of, streams)))
    if options.write:
        text = json.dumps(whole._asdict(), indent=2)
        (LIBRARY / "matching" / "constants.json").write_text(text + "\n")
    folds = np.array(by_fold(streams))
    rows = zip(whole._fields, whole, folds.min(axis=0), folds.max(axis=0), strict=True)
    print_table("The blend's constants", ["constant", "on all", "least of the folds", "most"], rows)
    from benchmarks.blend import no_labels  # which itself needs this module

    no_labels(streams, options.data)


if __name__ == "__main__":
    main()
