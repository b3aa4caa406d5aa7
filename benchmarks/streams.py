"""The real streams, and what ``replay`` makes of them with the settings that a user gets."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

import monitor

SIZE = 1000
OF_TEXT = {
    *("abusive_tweets", "app_reviews", "check_worthy", "commit_types", "crisis_relevance"),
    *("debate_sentiment", "dmca_notices", "drug_effects", "enron_spam", "forum_hate"),
    *("list_spam", "phishing_brands", "tech_debt", "vuln_severity"),
}
"""The streams of text classifiers, which are also summed up by themselves."""


def groups_of(names: Iterable[str]) -> dict[str, list[str]]:
    """The streams behind each summary row of a table."""
    every = list(names)
    text = [name for name in every if name in OF_TEXT]
    others = [name for name in every if name not in OF_TEXT]
    groups = {"**text**": text, "**others**": others} if text and others else {}
    return groups | {"**all**": every}


@dataclass(frozen=True)
class Run:
    """A replay's whole windows. Arrays have a row for each, and a column for each class."""

    windows: list[dict]
    truth: np.ndarray

    def where(self, evidence: str) -> "Run":
        rows = [i for i, window in enumerate(self.windows) if window["evidence"] == evidence]
        return Run([self.windows[i] for i in rows], self.truth[rows])

    def shares(self, method: str) -> np.ndarray:
        return self._of("estimates", method, np.nan)

    def error(self, method: str) -> float:
        return float(np.abs(self.shares(method) - self.truth).mean())

    def misses(self, method: str) -> np.ndarray:
        lower, upper = self._of("intervals", method, (0, 1)).transpose(2, 0, 1)
        return np.maximum(lower - self.truth, 0) + np.maximum(self.truth - upper, 0)

    def coverage(self, method: str) -> float:
        return float((self.misses(method) < 1e-9).mean())

    def width(self, method: str) -> float:
        return float(np.diff(self._of("intervals", method, (0, 1))).mean())

    def median_width(self) -> float:
        return float(np.median(np.diff(self._of("intervals", "blend", (0, 1))), axis=0).mean())

    def interval_score(self, method: str) -> float:
        return self.width(method) + 40 * float(self.misses(method).mean())

    def _of(self, key: str, method: str, absent: Any) -> np.ndarray:
        none = dict.fromkeys(range(self.truth.shape[1]), absent)
        return np.array([list(w[key].get(method, none).values()) for w in self.windows])


@dataclass(frozen=True)
class RealStream:
    name: str
    reference: pd.DataFrame
    records: pd.DataFrame

    @classmethod
    def all_in(cls, data: Path) -> Iterator[Self]:
        logging.disable()
        warnings.simplefilter("ignore", UserWarning)
        for folder in sorted(data.glob("*-in-time")):
            files = (folder / f"{part}.csv.gz" for part in ("reference", "stream"))
            frames = (pd.read_csv(file, dtype={"label": str}) for file in files)
            parts = (frame.filter(regex="^(label|ts|proba_.*)$") for frame in frames)
            yield cls(folder.name.removesuffix("-in-time"), *map(_timed, parts))

    @cached_property
    def model(self) -> Any:
        return monitor.fit(self.reference)

    @cached_property
    def labels(self) -> np.ndarray:
        """By window, record and class."""
        whole = self.records.label.to_numpy()[: len(self.records) // SIZE * SIZE]
        return whole.reshape(-1, SIZE, 1) == np.array(self.model.classes)

    def run(self, **options: Any) -> Run:
        windows = monitor.replay(self.records, self.model, SIZE, **options).windows
        return Run(windows[: len(self.labels)], self.labels.mean(axis=1))


def _timed(frame: pd.DataFrame) -> pd.DataFrame:
    """Times are parsed once, not at every replay."""
    return frame.assign(ts=pd.to_datetime(frame.ts, utc=True)) if "ts" in frame else frame
