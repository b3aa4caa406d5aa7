"""Differences between weeks, their parts, and the classifier's quality."""

import logging
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import moderation
from benchmarks.blend import show
from benchmarks.constants import cross_validated
from benchmarks.moderation import JUDGE_AND_EXPERT, experts
from benchmarks.periods import MONDAY, WEEK, Weeks, coverage
from benchmarks.streams import RealStream
from benchmarks.tables import parser, print_table
from mlquantify.comparison import difference

FIRST = {"from": "2025-03-03", "to": "2025-03-10"}
SECOND = {"from": "2025-03-10", "to": "2025-03-17"}


def _runs(seeds: range, **options: Any) -> Iterator[tuple[Any, pd.DataFrame]]:
    for seed in seeds:
        rng = np.random.default_rng(seed)
        yield moderation.fitted(rng), moderation.posts(rng, **options)


def changes(seeds: range) -> None:
    cases = {
        "8% rises to 9.5%": ({"share": np.repeat([0.08, 0.095], 7)}, "language"),
        "nothing changes; 50 segments": ({"share": 0.08}, "forum"),
        "Spanish rises from 25% to 50% of the posts": (
            {"share": 0.08, "spanish": np.repeat([0.25, 0.5], 7)},
            "language",
        ),
    }
    rows = []
    for name, (options, by) in cases.items():
        found = []
        for model, frame in _runs(seeds, days=14, **options):
            result = experts(300).run(frame, model, segment_by=by).compare(FIRST, SECOND, by)
            first, second = (frame.truth == "harmful").groupby(frame.day // 7).mean()
            gap, lower, upper = result["difference"]["harmful"]
            found.append(
                [
                    result["changed"]["harmful"] is not None,
                    lower <= second - first <= upper,
                    any(part["changed"]["harmful"] for part in result["parts"]),
                    gap,
                    result["mix"]["harmful"][0],
                ]
            )
        means = np.mean(found, axis=0)
        rows.append(
            [name, *(f"{x:.1%}" for x in means[:3]), *(f"{100 * x:.2f}" for x in means[3:])]
        )
    header = ["between two weeks", "claims a change", "coverage", "calls out a segment"]
    print_table("Changes", [*header, "difference, points", "of that, from the mix"], rows)


def quality(seeds: range) -> None:
    teams = {"300 gold": experts(300), "300 verdicts and 30 gold": JUDGE_AND_EXPERT}
    rows = []
    for name, team in teams.items():
        for disguise in (0, 0.5):
            found = []
            truths = []
            for model, frame in _runs(seeds, share=0.08, disguise=disguise):
                own = team.week(frame, model)["quality"]["harmful"]
                found.append([own[key][1:] for key in ("recall", "precision", "missed")])
                is_harmful = frame.truth == "harmful"
                is_flagged = frame.score > 0.5
                hits = (is_harmful & is_flagged).sum()
                truths.append(
                    [hits / is_harmful.sum(), hits / is_flagged.sum(), is_harmful.sum() - hits]
                )
            pairs = zip(np.swapaxes(found, 0, 1), np.transpose(truths), strict=True)
            cells = (f"{np.diff(x).mean():.3g}, {coverage(x, truth):.1%}" for x, truth in pairs)
            rows.append([name, "made worse" if disguise else "steady", *cells])
    header = ["labels a day", "classifier", "recall", "precision", "missed"]
    print_table("Quality: width, and coverage", header, rows)


def _neighbours(result: Any, weeks: int) -> tuple[np.ndarray, np.ndarray]:
    """The bounds of each difference, and the sum of its two sides' widths."""
    days = [str((MONDAY + pd.Timedelta(weeks=i)).date()) for i in range(weeks + 1)]
    sides = [{"from": first, "to": stop} for first, stop in pairwise(days)]
    found = [result.compare(a, b) for a, b in pairwise(sides)]
    widths = [[np.diff([*x[side]["intervals"]["blend"].values()]) for side in "ab"] for x in found]
    return np.array([[*x["difference"].values()] for x in found])[..., 1:], np.sum(widths, axis=1)


def _on_stream(stream: RealStream) -> dict[str, float]:
    draws = list(Weeks.draws(stream))
    weeks = len(draws[0].truth)
    truth = np.diff(draws[0].truth.mean(axis=1), axis=0)
    runs = (monitor.replay(x.records, stream.model, "1d", audit=True, period="week") for x in draws)
    ours = np.array([_neighbours(run, weeks)[0] for run in runs])
    alone = []
    for draw in draws:
        shares = (draw.truth * draw.known[..., None]).sum(axis=1) / draw.known.sum(axis=1)[:, None]
        ends = np.concatenate([shares[..., None], draw.wilson()], axis=-1)
        alone.append(difference(ends[:-1], ends[1:])[..., 1:])
    bare, summed = _neighbours(
        monitor.replay(draws[0].records, stream.model, "1d", period="week"), weeks
    )
    return {
        "width over the labels' alone": np.diff(ours).mean() / np.diff(alone).mean(),
        "coverage": coverage(ours, truth),
        "without labels, width over the two weeks' summed": np.diff(bare).mean() / summed.mean(),
        "its coverage": coverage(bare, truth),
    }


def real(folder: Path) -> None:
    streams = cross_validated(list(RealStream.all_in(folder)))
    long_enough = (x for x in streams if len(x.records) >= 2 * WEEK)
    show("Neighbouring weeks", {x.name: _on_stream(x) for x in long_enough})


if __name__ == "__main__":
    arguments = parser(__doc__)
    parts = ["changes", "quality", "real"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--first", type=int, default=1000, help="the first seed")
    arguments.add_argument("--runs", type=int, default=200)
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    seeds = range(options.first, options.first + options.runs)
    works = {
        "changes": lambda: changes(seeds),
        "quality": lambda: quality(seeds),
        "real": lambda: real(options.data),
    }
    for part in options.parts:
        works[part]()
