"""Reads the evaluation data, and draws records from it by class."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

SETS = ["electricity", "rain", "offensive", "sentiment", "emotion", "emoji"]


@dataclass(frozen=True)
class Labelled:
    """A classifier's posteriors, and the true class index of each record."""

    classes: list[str]
    proba: np.ndarray
    labels: np.ndarray

    @cached_property
    def members(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.labels == c) for c in range(len(self.classes))]

    @property
    def mix(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes)) / len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Labelled":
        return Labelled(self.classes, self.proba[rows], self.labels[rows])

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each of ``labels``, the row of a random record of that class."""
        sizes = np.array([len(rows) for rows in self.members])
        place = (rng.random(len(labels)) * sizes[labels]).astype(int)
        return np.concatenate(self.members)[(np.cumsum(sizes) - sizes)[labels] + place]

    def draw_counts(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.draw(np.repeat(np.arange(len(counts)), counts), rng)


def read(data: Path, name: str, part: str) -> Labelled:
    return from_frame(pd.read_csv(data / name / f"{part}.csv.gz", dtype={"label": str}))


def from_frame(frame: pd.DataFrame) -> Labelled:
    scores = frame.filter(like="proba_")
    classes = [key.removeprefix("proba_") for key in scores]
    labels = pd.Categorical(frame.label, classes).codes.astype(int)
    return Labelled(classes, scores.to_numpy() / scores.to_numpy().sum(axis=1)[:, None], labels)


def uniform_windows(pool: Labelled, windows: int, size: int = 1000) -> np.ndarray:
    """Rows of the pool for windows whose class mixes are uniform on the simplex."""
    rng = np.random.default_rng(0)
    flat = np.ones(len(pool.classes))
    return np.array(
        [pool.draw_counts(rng.multinomial(size, rng.dirichlet(flat)), rng) for _ in range(windows)]
    )
