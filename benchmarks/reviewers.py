"""Fallible reviewers, skipped records and a start without a reference."""

import logging
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import moderation, peer_cache
from benchmarks.moderation import CLASSES, JUDGE_AND_EXPERT, Rates, experts, usual_rates
from benchmarks.periods import coverage
from benchmarks.tables import parser, print_table

SHARE = 0.03
JUDGES: dict[str, Rates] = {
    "finds 85%, and clears 97%": usual_rates,
    "useless": lambda _: (0.3, 0.3),
    "from Thursday on 50% and 90%": lambda x: _worse(x.day >= 3),
    "in Spanish 50% and 90%": lambda x: _worse(x.language == "es"),
}
RECORDS = 2000
RATINGS = 3
GOLD = 0.1


def _worse(where: pd.Series) -> tuple[Any, Any]:
    return np.where(where, 0.5, 0.85), np.where(where, 0.1, 0.03)


def _weeks(
    runs: int, rates: Rates, days: int = 7, share: float = SHARE
) -> Iterator[tuple[Any, pd.DataFrame, float]]:
    """Each with its own reference, and the truth of its last seven days."""
    for seed in range(runs):
        rng = np.random.default_rng(1000 + seed)
        frame = moderation.posts(rng, share, rates, days)
        yield (
            moderation.fitted(rng),
            frame,
            (frame.truth[frame.day >= days - 7] == "harmful").mean(),
        )


def _bounds(week: dict[str, Any]) -> list[float]:
    return week["intervals"][week["primary"]]["harmful"]


def _wilson(hits: float, n: int) -> np.ndarray:
    return np.array(binomtest(round(hits), n).proportion_ci(method="wilson"))


def judge(runs: int) -> None:
    alone = [_bounds(experts(30).week(x, model)) for model, x, _ in _weeks(runs, usual_rates)]
    rows = []
    for name, rates in JUDGES.items():
        found = [
            (JUDGE_AND_EXPERT.week(x, model), truth) for model, x, truth in _weeks(runs, rates)
        ]
        bounds = np.array([_bounds(week) for week, _ in found])
        width = np.diff(bounds).mean()
        rows.append(
            [
                name,
                f"{np.mean([week['labels'] for week, _ in found]):.0f}",
                f"{width:.4f}",
                f"{width / np.diff(alone).mean():.2f}",
                f"{coverage(bounds, np.array([truth for _, truth in found])):.1%}",
            ]
        )
    header = ["the judge", "gold labels", "width", "over that of gold alone", "coverage"]
    print_table("A judge and an expert", header, rows)


def missing(runs: int) -> None:
    """An expert's list of 300 a day, in which some posts get no usable answer."""
    ways = {"none": "", "deleted": "gone", "passed over": None, "mistyped": "hramful"}
    rows = []
    for (share, chance), (way, answer) in product(((SHARE, 0.15), (0.25, 0.3)), ways.items()):
        weeks = []
        for seed, (model, frame, truth) in enumerate(_weeks(runs, usual_rates, share=share)):
            chances = np.where(frame.truth == "harmful", chance, chance / 3) * (answer != "")
            is_lost = np.random.default_rng(seed).random(len(frame)) < chances
            week = experts(300).week(frame.assign(truth=frame.truth.mask(is_lost, answer)), model)
            weeks.append([truth, *_bounds(week)])
        truths, bounds = np.hsplit(np.array(weeks), [1])
        held = coverage(bounds, truths[:, 0])
        lost = f"{chance:.0%}" if answer != "" else ""
        rows.append(
            [f"{share:.0%}", way, lost, f"{100 * np.diff(bounds).mean():.1f}", f"{held:.0%}"]
        )
    header = ["share", "answers that are missing", "of harmful posts", "width, points", "coverage"]
    print_table("Answers that are missing", header, rows)


def cold(runs: int) -> None:
    rows = []
    for name, days in (("first", 7), ("second", 14)):
        found = []
        for _, frame, truth in _weeks(runs, usual_rates, days):
            raw = frame.assign(score=frame.score**0.4)
            week = experts(300).week(raw, None, classes=CLASSES, positive="harmful")
            found.append([truth, *_bounds(week), *_wilson(truth * week["labels"], week["labels"])])
        table = np.array(found)
        ratio = np.diff(table[:, 1:3]).mean() / np.diff(table[:, 3:]).mean()
        rows.append([name, f"{ratio:.2f}", f"{coverage(table[:, 1:3], table[:, 0]):.1%}"])
    print_table("A cold start", ["week", "width over an even sample's", "coverage"], rows)


def raters(folder: Path, runs: int) -> None:
    rows = []
    for path in sorted((folder / "raters").iterdir()):
        draws = [_rated(path, np.random.default_rng(1000 + seed)) for seed in range(runs)]
        truth = np.array([draw["truth"] for draw in draws])
        peer = peer_cache.ppi_intervals([case for draw in draws for case in draw["for ppi"]])
        names = ("gold alone (Wilson)", "the monitor", "majority vote", "Rogan-Gladen")
        found = {name: np.array([draw[name] for draw in draws]) for name in names}
        found["`ppi-python`"] = peer.reshape(found[names[0]].shape)
        alone = np.diff(found[names[0]]).mean()
        cells = (
            f"{np.diff(x).mean() / alone:.2f}, {coverage(x, truth):.0%}" for x in found.values()
        )
        rows.append([path.name, *cells])
    print_table("Real raters: width over gold's, and coverage", ["set", *found], rows)


def _rated(path: Path, rng: np.random.Generator) -> dict[str, Any]:
    """The truth of one draw of records, and each method's bounds."""
    items = pd.read_csv(path / "items.csv.gz")
    ratings = pd.read_csv(path / "ratings.csv.gz")
    classes = [name.removeprefix("proba_") for name in items.filter(like="proba_")]
    records = items.sample(RECORDS, replace=True, random_state=rng).assign(
        record=range(RECORDS), ts=moderation.MONDAY + np.arange(RECORDS) * 300
    )
    given = records[["id", "record"]].merge(ratings).sample(frac=1, random_state=rng)
    given = given.groupby("record").head(RATINGS)
    is_gold = rng.random(RECORDS) < GOLD
    labels = pd.concat([given, records[is_gold].assign(rater="gold")])[["record", "rater", "label"]]
    week = monitor.replay(
        records.drop(columns=["id", "label"]).rename(columns={"record": "id"}),
        classes=classes,
        labels=labels.rename(columns={"record": "id"}),
        reviewers={"gold": {"gold": True}},
        period="week",
    ).windows[0]
    truth = (records.label.to_numpy()[:, None] == classes).astype(float)
    votes = pd.crosstab(given.record, given.label, normalize="index")
    votes = votes.reindex(columns=classes, fill_value=0).to_numpy()
    majority = np.eye(len(classes))[(votes + rng.random(votes.shape) * 1e-6).argmax(axis=1)]
    by_class = list(zip(truth.T, majority.T, strict=True))
    return {
        "truth": truth.mean(axis=0),
        "gold alone (Wilson)": [_wilson(y[is_gold].sum(), is_gold.sum()) for y in truth.T],
        "the monitor": [*week["intervals"][week["primary"]].values()],
        "majority vote": [_wilson(x.sum(), RECORDS) for x in majority.T],
        "Rogan-Gladen": [_rogan_gladen(y[is_gold], x[is_gold], x.mean()) for y, x in by_class],
        "for ppi": list(zip(truth[is_gold].T, votes[is_gold].T, votes[~is_gold].T, strict=True)),
    }


def _rogan_gladen(truth: np.ndarray, voted: np.ndarray, rate: float) -> np.ndarray:
    """With the delta method's interval."""
    groups = [voted[truth == value] for value in (1, 0)]
    hit, false = ((group.sum() + 1) / (len(group) + 2) for group in groups)
    gap = max(hit - false, 1e-3)
    share = np.clip((rate - false) / gap, 0, 1)
    variance = rate * (1 - rate) / RECORDS + share**2 * hit * (1 - hit) / (len(groups[0]) + 2)
    variance += (1 - share) ** 2 * false * (1 - false) / (len(groups[1]) + 2)
    return np.clip(share + np.array([-1.96, 1.96]) * np.sqrt(variance) / gap, 0, 1)


if __name__ == "__main__":
    arguments = parser(__doc__)
    parts = ["judge", "missing", "cold", "raters"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--runs", type=int, default=200)
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    for part in (judge, missing, cold):
        if part.__name__ in options.parts:
            part(options.runs)
    if "raters" in options.parts:
        raters(options.data, options.runs)
