"""The blend: on real streams, with and without labels, and under a pure change of mix."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import datasets, fraud
from benchmarks.streams import SIZE, RealStream, Run
from benchmarks.tables import parser, print_table
from mlquantify.solvers import BlendSolver

FIGURES = ["error over PCC's", "coverage", "interval score over WMM's"]
GRID = {"magnification": (200, 700, 2000), "fading": (0.7, 2, 6), "hidden": (0.2, 0.35, 0.6)}


def figures(run: Run) -> list[float]:
    score = run.interval_score("blend") / run.interval_score("wmm")
    return [run.error("blend") / run.error("pcc"), run.coverage("blend"), score]


def overall(rows: np.ndarray) -> np.ndarray:
    """Ratios get a geometric mean. The second of each three figures is a percentage."""
    is_share = np.arange(rows.shape[1]) % 3 == 1
    return np.where(is_share, rows.mean(axis=0), np.exp(np.log(rows + 1e-12).mean(axis=0)))


def cells(row: np.ndarray) -> list[str]:
    return [f"{x:.0%}" if i % 3 == 1 else f"{x:.2f}" for i, x in enumerate(row)]


def show(title: str, header: list[str], streams: list[RealStream], rows: np.ndarray) -> None:
    named = [[stream.name, *cells(row)] for stream, row in zip(streams, rows, strict=True)]
    print_table(title, ["stream", *header], [*named, ["**all**", *cells(overall(rows))]])


def no_labels(streams: list[RealStream], _: Path) -> None:
    runs = [stream.run() for stream in streams]
    textbook = np.array([[r.error("wmm") / r.error("pcc"), r.coverage("wmm")] for r in runs])
    rows = np.hstack([list(map(figures, runs)), textbook])
    show("No labels", [*FIGURES, "WMM's error over PCC's", "WMM's coverage"], streams, rows)


def left_out(streams: list[RealStream], _: Path) -> None:
    """Each stream gets the constants that are best for all the others."""
    shipped, found = BlendSolver.tuning, []
    for values in product(*GRID.values()):
        BlendSolver.tuning = shipped._replace(**dict(zip(GRID, values, strict=True)))
        found.append([figures(stream.run()) for stream in streams])
    BlendSolver.tuning, results = shipped, np.array(found)
    losses = np.log(results[..., 0] * results[..., 2])
    best = (losses.sum(axis=1, keepdims=True) - losses).argmin(axis=0)
    show("Left out of the tuning", FIGURES, streams, results[best, range(len(streams))])


def less_to_go_on(streams: list[RealStream], _: Path) -> None:
    def hard(frame: pd.DataFrame) -> pd.DataFrame:
        pred = frame.filter(like="proba_").idxmax(axis=1).str.removeprefix("proba_")
        return frame[["label"]].assign(pred=pred)

    shuffled, counted = [], []
    for stream in streams:
        mixed = stream.reference.filter(regex="label|proba").sample(frac=1, random_state=0)
        shuffled.append(figures(replace(stream, reference=mixed).run()))
        run = RealStream(stream.name, hard(stream.reference), hard(stream.records)).run()
        errors = {key: run.error(key) / run.error("cc") for key in ("blend", "gacc")}
        score = run.interval_score("blend") / run.interval_score("gacc")
        counted.append(
            [errors["blend"], run.coverage("blend"), score, errors["gacc"], run.coverage("gacc")]
        )
    show("A shuffled reference", FIGURES, streams, np.array(shuffled))
    header = ["error over CC's", "coverage", "interval score over GACC's", "GACC's error over CC's"]
    show("Hard predictions alone", [*header, "GACC's coverage"], streams, np.array(counted))


def with_labels(streams: list[RealStream], _: Path) -> None:
    def trial(stream: RealStream, rate: float, late: int, seed: int) -> list[float]:
        run, labels = stream.run(audit=rate, label_delay=late, seed=seed), stream.labels
        # The same draws as replay's.
        known = np.random.default_rng(seed).random(labels.shape[:2])[..., None] < rate
        alone = (labels & known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        run = Run(run.windows[late:], run.truth[late:])
        error = np.abs(alone[: len(run.truth)] - run.truth).mean()
        return [run.error("blend"), error, run.coverage("blend")]

    found = []
    for stream, (rate, late) in product(streams, ((0.05, 0), (0.01, 2))):
        draws = range(max(300 // len(stream.labels), 3))
        ours, alone, covered = np.mean([trial(stream, rate, late, seed) for seed in draws], axis=0)
        found.append([ours / alone, covered])
    for title, rows in (
        ("5% labelled", found[::2]),
        ("1% labelled, two windows late", found[1::2]),
    ):
        show(title, ["error over the labels' alone", "coverage"], streams, np.array(rows))


def pure_shift(_: list[RealStream], data: Path) -> None:
    def frame(part: datasets.Labelled) -> pd.DataFrame:
        scores = pd.DataFrame(part.proba, columns=[f"proba_{c}" for c in part.classes])
        return scores.assign(label=np.array(part.classes)[part.labels])

    sets, rows = [], []
    for name in (name for name in datasets.SETS if (data / name).exists()):
        reference, pool = (datasets.read(data, name, part) for part in ("reference", "pool"))
        drawn = pool[datasets.uniform_windows(pool, 1000).ravel()]
        sets.append(RealStream(name, frame(reference), frame(drawn)))
        run = sets[-1].run()
        ratios = [measure("blend") / measure("wmm") for measure in (run.error, run.width)]
        rows.append([ratios[0], run.coverage("blend"), ratios[1]])
    if rows:
        header = ["error over WMM's", "coverage", "width over WMM's"]
        show("Only the mix changes", header, sets, np.array(rows))


def rare(*_: object) -> None:
    rows, rng = [], np.random.default_rng(0)
    for name, make in (("by class", fraud.by_class), ("by score", fraud.by_score)):
        errors = []
        for _ in range(30):
            model, records = monitor.fit(make(rng), positive="fraud"), fraud.plain(rng, 600_000)
            truth = (records.label == "fraud").to_numpy().reshape(-1, 60 * SIZE).mean(axis=1)
            windows = monitor.replay(records, model, 60 * SIZE).windows
            shares = [
                [w["estimates"][key]["fraud"] for w in windows] for key in ("blend", "wmm", "gpacc")
            ]
            errors.append(100 * np.abs(shares - truth).mean(axis=1))
        rows.append(
            [name, *(f"{x:.3f}" for x in (*np.mean(errors, axis=0), np.max(errors, axis=0)[0]))]
        )
    header = ["reference", "blend", "WMM", "GPACC", "the blend, with the worst reference"]
    print_table("A share of 0.3%: error in points", header, rows)


PARTS = {f.__name__: f for f in (no_labels, left_out, less_to_go_on, with_labels, pure_shift, rare)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    threadpool_limits(1)
    streams = list(RealStream.all_in(options.data))
    for part in options.parts:
        if part != "left_out" or len(streams) > 1:
            PARTS[part](streams, options.data)


if __name__ == "__main__":
    main()
