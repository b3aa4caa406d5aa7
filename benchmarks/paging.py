"""The alerts that page: on real streams, on a doubling of a rare class, and through a cycle."""

import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import datasets
from benchmarks.alert_protocol import ONSET, RATE, Streams, alerts, binormal, fit
from benchmarks.constants import cross_validated
from benchmarks.streams import SIZE, RealStream, Run, groups_of
from benchmarks.tables import parser, print_table
from harness import fraud

PAGES = ("shift", "anomaly")


def firing(window: dict, *kinds: str) -> list[dict]:
    return [alert for alert in window["alerts"] if alert["kind"] in kinds]


def judged(run: Run, model: object) -> tuple[float, float]:
    """The share of windows with a wrong shift, and that of the large moves which are caught.
    Moves are in steps: five points, or the class's share if that is less."""
    steps = np.minimum(model.mix.min() if len(model.mix) == 2 else model.mix, 0.05)
    moves = (run.truth - model.mix) / steps
    wrong = []
    right = []
    for window, move in zip(run.windows, moves, strict=True):
        sizes = [
            move[model.classes.index(alert["class"])] * (1 if alert["direction"] == "up" else -1)
            for alert in firing(window, "shift")
        ]
        wrong.append(any(size < 0.5 for size in sizes))
        right.append(any(size >= 0.5 for size in sizes))
    large = np.abs(moves).max(axis=1) > 2
    return np.mean(wrong), np.mean(np.array(right)[large]) if large.sum() >= 3 else np.nan


def faults_caught(stream: RealStream, fault: str, rng: np.random.Generator) -> float:
    """From each of 12 windows on, evenly spread, after the first two."""
    caught = []
    columns = stream.records.columns.str.startswith("proba_")
    for start in np.unique(np.linspace(2, len(stream.labels) - 2, 12).astype(int)) * SIZE:
        live = monitor.Stream(stream.model, SIZE)
        before = live.feed(stream.records[:start])
        broken = stream.records[start : start + 2 * SIZE].copy()
        proba = broken.loc[:, columns].to_numpy().copy()
        if fault == "constant":
            proba[rng.random(len(proba)) < 0.15] = 1
        else:
            proba **= 0.5
        broken.loc[:, columns] = proba / proba.sum(axis=1, keepdims=True)
        if not firing(before[-1], "anomaly"):
            caught.append(any(firing(window, "anomaly") for window in live.feed(broken)))
    return np.mean(caught) if caught else np.nan


def real(data: Path) -> None:
    rows = {}
    rng = np.random.default_rng(0)
    for stream in cross_validated(list(RealStream.all_in(data))):
        run = stream.run()
        draws = range(max(200 // len(stream.labels), 2))
        labelled = [judged(stream.run(audit=0.05, seed=seed), stream.model) for seed in draws]
        rows[stream.name] = [
            *judged(run, stream.model),
            *np.mean(labelled, axis=0),
            np.mean([bool(firing(window, "anomaly")) for window in run.windows]),
            *(faults_caught(stream, fault, rng) for fault in ("constant", "temperature")),
            np.mean([bool(firing(window, *PAGES)) for window in run.windows]),
        ]
    rows |= {x: np.nanmean([rows[y] for y in names], 0) for x, names in groups_of(rows).items()}
    cells = [[name, *("" if x != x else f"{x:.1%}" for x in row)] for name, row in rows.items()]
    header = ["stream", "wrong shift", "large moves caught", "wrong, 5% labelled"]
    header += ["caught, 5% labelled", "anomaly", "constant caught", "flattening caught", "paging"]
    print_table("Real streams", header, cells)


def doubling(_: Path) -> None:
    usual = {"fraud": fraud.SHARE, "ok": 1 - fraud.SHARE}
    rows = [
        ["by class", *_doubling(fraud.by_class)],
        ["by class, with `--mix`", *_doubling(fraud.by_class, usual)],
        ["by score", *_doubling(fraud.by_score)],
        ["by class, with `segment_by`", *_doubling(fraud.by_class, segment_by="region")],
    ]
    header = ["reference", "no page in 28 quiet days", "median delay", "longest"]
    print_table("Fraud doubles", [*header, "names the region alone"], rows)


def _doubling(reference: Callable, mix: dict | None = None, **settings: object) -> list[str]:
    onset = fraud.MONDAY + pd.Timedelta(days=fraud.QUIET_DAYS)
    settings |= {"step": "1h", "season": "7d", "catch": "2x", "baseline": "learn"}
    quiet = 0
    named = 0
    delays = []
    for rng in map(np.random.default_rng, range(20)):
        model = monitor.fit(reference(rng), positive="fraud", mix=mix)
        windows = monitor.replay(fraud.five_weeks(rng), model, "6h", **settings).windows
        pages = [(pd.Timestamp(w["end"]), w) for w in windows if firing(w, *PAGES)]
        quiet += not any(end <= onset for end, _ in pages)
        first = min((end for end, _ in pages if end > onset), default=None)
        delays.append((first - onset) / pd.Timedelta(hours=1) if first else np.inf)
        places = [
            place
            for end, window in pages
            for alert in firing(window, "shift")
            for place in (window["segment"], *alert["segments"])
            if end == first
        ]
        named += {place["region"] for place in places if place} == {"apac"}
    return [
        f"{quiet} of 20",
        f"{np.median(delays):.0f} h",
        f"{max(delays):.0f} h",
        f"{named} of 20",
    ]


def _sets(data: Path) -> dict[str, tuple[object, Streams]]:
    found = {}
    for name in datasets.SETS[:-1]:
        reference, pool = (datasets.read(data, name, part) for part in ("reference", "pool"))
        found[name] = fit(reference), Streams(pool, reference.mix, np.random.default_rng(0))
    return found


def step(data: Path) -> None:
    def row(name: str, model: object, streams: Streams) -> list[str]:
        cells = [name]
        for gain, after, settings in (
            (0.1, 50_000, {"catch": 0.1, "baseline": "learn"}),
            (0.02, 200_000, {"catch": 0.1, "baseline": "learn"}),
            (0.1, 50_000, {}),
            (0.02, 200_000, {}),
        ):
            runs = (
                alerts(model, streams.step(gain, after), 10_000, 1000, **settings)
                for _ in range(20)
            )
            delays = [
                min(ats) - ONSET for run in runs if (ats := [at for k, at in run if k in PAGES])
            ]
            cells.append(f"{len(delays)}" + (f", after {np.median(delays):,.0f}" if delays else ""))
        return cells

    header = ["set", "10 points, `catch: 0.1`", "2 points, `catch: 0.1`", "10 points, the defaults"]
    header.append("2 points, the defaults")
    rows = (row(name, *found) for name, found in _sets(data).items())
    print_table(f"Runs of 20 that page, at {RATE} records a second", header, rows)


def rare(_: Path) -> None:
    """A classifier with an AUC of 0.96, and a fresh reference for each run."""
    warnings.simplefilter("ignore", UserWarning)
    separation = 2**0.5 * ndtri(0.96)
    rows = []
    for (before, after), labels, calm in product(
        ((0.005, 0.04), (0.02, 0.06)), (2000, 5000), (0, 20_000)
    ):
        paged = 0
        for rng in map(np.random.default_rng, range(100, 150)):
            model = monitor.fit(binormal(rng, labels, before, separation), positive="rare")
            parts = (
                binormal(rng, calm, before, separation),
                binormal(rng, 50_000, after, separation),
            )
            incidents = monitor.replay(pd.concat(parts), model, 10_000).incidents
            paged += any(x["kind"] == "shift" and x["start"] > calm for x in incidents)
        rows.append(
            [f"{before:.1%} to {after:.0%}", f"{labels:,}", f"{calm:,}", f"{paged / 50:.0%}"]
        )
    header = ["move", "labels in the reference", "records before it", "runs that page"]
    print_table("A rare class, within five windows of 10,000", header, rows)
    rows = []
    for share, labelled in product((0.005, 0.01), (None, 0.03)):
        pages = 0
        for seed in range(200, 300):
            rng = np.random.default_rng(seed)
            model = monitor.fit(binormal(rng, 5000, share, separation), positive="rare")
            records = binormal(rng, 300_000, share, separation)
            pages += monitor.replay(records, model, 10_000, audit=labelled).pages
        rows.append([f"{share:.1%}", f"{labelled or 0:.0%}", pages])
    print_table("A steady rare class", ["share", "labelled", "pages in 30 million records"], rows)


def daily(data: Path) -> None:
    day = 100_000
    rows = []
    for name, (model, streams) in _sets(data).items():
        time = np.arange(12 * day) / day
        swing = min(0.1, streams.mix.min()) * np.sin(2 * np.pi * time)
        proba = streams.varying(swing + 0.1 * (time >= 10))
        cells = [name]
        for settings in ({}, {"season": "1d"}, {"season": "1d", "catch": 0.1}):
            fired = alerts(model, proba, "2h", "10m", rate=day / 86_400, **settings)
            ends = np.array([at / 86_400e6 for kind, at in fired if kind in PAGES]) % 1000
            late = f"{24 * (ends[ends > 10].min() - 10):.1f} h" if (ends > 10).any() else "missed"
            cells += [np.unique(ends[(ends > 3) & (ends <= 10)]).size, late][: 1 + bool(settings)]
        rows.append(cells)
    header = ["set", "pages without a season", "with `season: 1d`", "the step", "and `catch: 0.1`"]
    print_table("A daily swing: pages in days 4 to 10", [*header, "the step"], rows)


PARTS = {part.__name__: part for part in (real, doubling, step, rare, daily)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    threadpool_limits(1)
    for part in options.parts:
        PARTS[part](options.data)
