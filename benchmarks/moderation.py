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


def scored(is_harmful: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The scores are calibrated for a share of 5%."""
    position = rng.normal(size=len(is_harmful)) + _SEPARATION * (is_harmful - 0.5)
    score = expit(logit(0.05) + _SEPARATION * position)
    return pd.DataFrame({"score": score, "truth": np.take(CLASSES, is_harmful * 1)})


def fitted(rng: np.random.Generator) -> Any:
    reference = scored(rng.random(5000) < 0.05, rng)
    return monitor.fit(reference.rename(columns={"truth": "label"}), positive="harmful")


def posts(rng: np.random.Generator, share: float, rates: Rates, days: int = 7) -> pd.DataFrame:
    """A quarter are Spanish, and those are harmful twice as often."""
    n = days * PER_DAY
    is_spanish = rng.random(n) < 0.25
    is_harmful = rng.random(n) < share * 0.8 * (1 + is_spanish)
    day = np.arange(n) // PER_DAY
    frame = scored(is_harmful, rng).assign(
        id=[f"p{i}" for i in range(n)],
        day=day,
        ts=MONDAY + DAY * np.sort(day + rng.random(n)),
        language=np.where(is_spanish, "es", "en"),
    )
    is_flagged = rng.random(n) < np.where(is_harmful, *rates(frame))
    return frame.assign(verdict=np.take(CLASSES, is_flagged * 1)).set_index("id", drop=False)


@dataclass(frozen=True)
class Team:
    """Each day, each reviewer answers their whole list from a column of the posts."""

    columns: dict[str | None, str]
    audit: dict[str, Any]

    def week(self, frame: pd.DataFrame, model: Any, **options: Any) -> dict[str, Any]:
        """The last one's figure."""
        stream = monitor.Stream(model, "1d", periods=["week"], audit=self.audit, **options)
        for _, day in frame.groupby("day"):
            stream.feed(day[["id", "ts", "score", "language"]])
            for reviewer, column in self.columns.items():
                ids = [entry["id"] for entry in stream.review(reviewer=reviewer)]
                answers = frame.loc[ids, column].tolist()
                stream.label(
                    [
                        {"id": id_, "label": answer, "reviewer": reviewer}
                        for id_, answer in zip(ids, answers, strict=True)
                    ]
                )
        return stream.periods()[-1]


def experts(budget: int) -> Team:
    return Team({None: "truth"}, {"review": {"budget": budget}})


JUDGE_AND_EXPERT = Team(
    {"judge": "verdict", "expert": "truth"},
    {"review": {"budget": 300}, "reviewers": {"judge": {}, "expert": {"gold": True, "budget": 30}}},
)
