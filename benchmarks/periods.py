"""A week's figure from 4% of its labels, on real streams, beside those labels alone and PPI++."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import datasets, peer_cache
from benchmarks.blend import show
from benchmarks.constants import cross_validated
from benchmarks.streams import RealStream
from benchmarks.tables import parser

WEEK = 5000
RATE = 0.04
MONDAY = pd.Timestamp("2024-01-01", tz="UTC")


@dataclass(frozen=True)
class Weeks:
    """A stream laid out as weeks, with some of its labels. Arrays are by week, record and class."""

    records: pd.DataFrame
    truth: np.ndarray
    scores: np.ndarray
    known: np.ndarray

    @classmethod
    def draws(cls, stream: RealStream) -> Iterator["Weeks"]:
        weeks = min(len(stream.records) // WEEK, 20)
        frame = stream.records[: weeks * WEEK]
        data = datasets.from_frame(frame)
        shape = (weeks, WEEK, len(data.classes))
        truth = np.eye(shape[2])[data.labels].reshape(shape)
        ts = MONDAY + pd.to_timedelta(np.arange(len(frame)) * (7 * 86_400_000 / WEEK), "ms")
        for seed in range(max(40 // weeks, 2)):
            known = np.random.default_rng(seed).random(len(frame)) < RATE
            records = frame.assign(ts=ts, label=frame.label.where(known))
            yield cls(records, truth, data.proba.reshape(shape), known.reshape(shape[:2]))

    def wilson(self) -> np.ndarray:
        counts = (self.truth * self.known[..., None]).sum(axis=1).astype(int)
        tests = [[binomtest(x, row.sum()) for x in row] for row in counts]
        return np.array([[test.proportion_ci(method="wilson") for test in row] for row in tests])

    def for_ppi(self) -> Iterator[tuple[np.ndarray, ...]]:
        for truth, scores, known in zip(self.truth, self.scores, self.known, strict=True):
            yield from zip(truth[known].T, scores[known].T, scores[~known].T, strict=True)


def coverage(bounds: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean((bounds[..., 0] - 1e-9 <= truth) & (truth <= bounds[..., 1] + 1e-9)))


def figures(stream: RealStream) -> dict[str, float]:
    draws = list(Weeks.draws(stream))
    truth = np.concatenate([draw.truth.mean(axis=1) for draw in draws])
    runs = (monitor.replay(x.records, stream.model, "1d", audit=True, period="week") for x in draws)
    ours = np.array(
        [[*week["intervals"]["blend"].values()] for run in runs for week in run.windows]
    )
    alone = np.concatenate([draw.wilson() for draw in draws])
    peer = peer_cache.ppi_intervals([case for draw in draws for case in draw.for_ppi()])
    return {
        "width over the labels' alone": np.diff(ours).mean() / np.diff(alone).mean(),
        "coverage": coverage(ours, truth),
        "ppi-python's width over theirs": np.diff(peer).mean() / np.diff(alone).mean(),
        "its coverage": coverage(peer.reshape(ours.shape), truth),
        "the labels' coverage": coverage(alone, truth),
    }


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    threadpool_limits(1)
    streams = cross_validated(list(RealStream.all_in(options.data)))
    show("Weeks", {x.name: figures(x) for x in streams if len(x.records) >= WEEK})
