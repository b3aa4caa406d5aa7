"""Made-up posts with a fallible judge, and a week of reviewing them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import monitor

CLASSES = ["ok", "harmful"]
MONDAY = pd.Timestamp("2025-03-03", tz="UTC").timestamp()
DAY = 86_400
PER_DAY = 5000
_SEPARATION = 2.1
"""Of the two classes' log odds, in their standard deviations. The AUC is 0.93."""

Rates = Callable[[pd.DataFrame], tuple[Any, Any]]
"""For some posts: the judge's chance of flagging a harmful one, and another."""


def usual_rates(_: pd.DataFrame) -> tuple[float, float]:
    return 0.85, 0.03


def scored(is_harmful: np.ndarray, rng: np.random.Generator, disguise: float = 0) -> pd.DataFrame:
    """The scores are calibrated for a share of 5%, until harmful posts move that part of the way
    to the others."""
    position = rng.normal(size=len(is_harmful)) + _SEPARATION * (is_harmful * (1 - disguise) - 0.5)
    score = expit(logit(0.05) + _SEPARATION * position)
    return pd.DataFrame({"score": score, "truth": np.take(CLASSES, is_harmful * 1)})


def fitted(rng: np.random.Generator) -> Any:
    reference = scored(rng.random(5000) < 0.05, rng)
    return monitor.fit(reference.rename(columns={"truth": "label"}), positive="harmful")


def posts(
    rng: np.random.Generator,
    share: Any,
    rates: Rates = usual_rates,
    days: int = 7,
    spanish: Any = 0.25,
    disguise: float = 0,
) -> pd.DataFrame:
    """Spanish ones are harmful twice as often. ``share`` is the whole stream's when a quarter are
    Spanish. It and ``spanish`` may have a value for each day."""
    n = days * PER_DAY
    day = np.arange(n) // PER_DAY
    is_spanish = rng.random(n) < np.broadcast_to(spanish, days)[day]
    is_harmful = rng.random(n) < np.broadcast_to(share, days)[day] * 0.8 * (1 + is_spanish)
    frame = scored(is_harmful, rng, disguise).assign(
        id=[f"p{i}" for i in range(n)],
        day=day,
        ts=MONDAY + DAY * np.sort(day + rng.random(n)),
        language=np.where(is_spanish, "es", "en"),
        forum=np.arange(n) % 50,
    )
    is_flagged = rng.random(n) < np.where(is_harmful, *rates(frame))
    return frame.assign(verdict=np.take(CLASSES, is_flagged * 1)).set_index("id", drop=False)


@dataclass(frozen=True)
class Team:
    """Each day, each reviewer answers their whole list from a column of the posts. They pass over
    those for which it is empty."""

    columns: dict[str | None, str]
    audit: dict[str, Any]

    def week(self, frame: pd.DataFrame, model: Any, **options: Any) -> dict[str, Any]:
        """The last one's figure."""
        return self.run(frame, model, **options).periods()[-1]

    def run(self, frame: pd.DataFrame, model: Any, **options: Any) -> monitor.Stream:
        stream = monitor.Stream(model, "1d", periods=["week"], audit=self.audit, **options)
        for _, day in frame.groupby("day"):
            stream.feed(day[["id", "ts", "score", "language", "forum"]])
            for reviewer, column in self.columns.items():
                ids = [entry["id"] for entry in stream.review(reviewer=reviewer)]
                answers = frame.loc[ids, column].tolist()
                stream.label(
                    [
                        {"id": id_, "label": answer, "reviewer": reviewer}
                        for id_, answer in zip(ids, answers, strict=True)
                        if isinstance(answer, str)
                    ]
                )
        return stream


def experts(budget: int) -> Team:
    return Team({None: "truth"}, {"review": {"budget": budget}})


JUDGE_AND_EXPERT = Team(
    {"judge": "verdict", "expert": "truth"},
    {"review": {"budget": 300}, "reviewers": {"judge": {}, "expert": {"gold": True, "budget": 30}}},
)
