"""The blend: on real streams, with and without labels, and under a pure change of mix."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import monitor
from benchmarks import datasets
from benchmarks.alert_protocol import binormal
from benchmarks.constants import cross_validated
from benchmarks.streams import SIZE, RealStream, Run, groups_of
from benchmarks.tables import geometric_mean, parser, print_table
from harness import fraud
from mlquantify.matching import Blend
from monitor._model.precision import half_widths, typical_blend

LEVELS = (0.5, 0.8)


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else np.nan


def _shown(values: Iterable[float], form: str) -> list[str]:
    return ["" if np.isnan(value) else format(value, form) for value in values]


def show(title: str, rows: dict[str, dict[str, float]]) -> None:
    """Columns whose headings speak of an error or a score are ratios, and get a geometric mean."""
    headings = list(next(iter(rows.values())))
    groups = groups_of(rows)
    columns = [[*rows, *groups]]
    for heading in headings:
        is_ratio = "error" in heading or "interval score" in heading or "width" in heading
        mean = geometric_mean if is_ratio else _mean
        values = [row[heading] for row in rows.values()]
        means = [mean([rows[name][heading] for name in names]) for names in groups.values()]
        columns.append(_shown([*values, *means], ".3f" if is_ratio else ".1%"))
    print_table(title, ["stream", *headings], zip(*columns, strict=True))


def figures(run: Run, plain: str = "pcc") -> dict[str, float]:
    return {
        f"error over {plain.upper()}'s": run.error("blend") / run.error(plain),
        "coverage": run.coverage("blend"),
        "width": run.width("blend"),
        "interval score": run.interval_score("blend"),
    }


def no_labels(streams: list[RealStream], _: Path) -> None:
    rows = {}
    for stream in cross_validated(streams):
        run = stream.run()
        green = run.where("scores")
        constant_error = np.abs(run.truth - stream.model.mix).mean()
        promised = 2 * half_widths(typical_blend(stream.model, SIZE)).mean() / run.median_width()
        rows[stream.name] = {
            **figures(run),
            "the reference's mix: error over PCC's": constant_error / run.error("pcc"),
            "`fit`'s width over the median": promised,
            "that is within 1.5": 1 / 1.5 < promised < 1.5,
            **{
                f"{level:.0%} covers": stream.run(confidence=level).coverage("blend")
                for level in LEVELS
            },
            "windows with `scores`": len(green.windows) / len(run.windows),
            "their coverage": green.coverage("blend") if green.windows else np.nan,
            "WMM's error over PCC's": run.error("wmm") / run.error("pcc"),
            "WMM's coverage": run.coverage("wmm"),
        }
    show("No labels, cross-validated", rows)


def less_to_go_on(streams: list[RealStream], _: Path) -> None:
    def hard(frame: pd.DataFrame) -> pd.DataFrame:
        pred = frame.filter(like="proba_").idxmax(axis=1).str.removeprefix("proba_")
        return frame[["label"]].assign(pred=pred)

    shuffled = {}
    counted = {}
    for stream in cross_validated(streams):
        mixed = stream.reference.filter(regex="label|proba").sample(frac=1, random_state=0)
        shuffled[stream.name] = figures(replace(stream, reference=mixed).run())
        run = RealStream(stream.name, hard(stream.reference), hard(stream.records)).run()
        counted[stream.name] = figures(run, "cc")
    show("A shuffled reference", shuffled)
    show("Hard predictions alone", counted)


def with_labels(streams: list[RealStream], _: Path) -> None:
    def trial(stream: RealStream, rate: float, late: int, seed: int) -> list[float]:
        run = stream.run(audit=rate, label_delay=late, seed=seed)
        labels = stream.labels
        # The same draws as replay's.
        known = np.random.default_rng(seed).random(labels.shape[:2])[..., None] < rate
        alone = (labels & known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        run = Run(run.windows[late:], run.truth[late:])
        error = np.abs(alone[: len(run.truth)] - run.truth).mean()
        return [run.error("blend"), error, run.coverage("blend")]

    tables: dict[str, dict] = {"5% labelled": {}, "1% labelled, two windows late": {}}
    for stream in cross_validated(streams):
        draws = range(max(300 // len(stream.labels), 3))
        for rows, (rate, late) in zip(tables.values(), ((0.05, 0), (0.01, 2)), strict=True):
            ours, alone, covered = np.mean([trial(stream, rate, late, x) for x in draws], axis=0)
            rows[stream.name] = {"error over the labels' alone": ours / alone, "coverage": covered}
    for title, rows in tables.items():
        show(title, rows)


def got_worse(*_: object) -> None:
    """The rare class's scores move half way to the other's. 3% of the records are labelled."""
    rows = []
    for sample in ({"audit": 0.03}, {"review": 60}):
        for share, good_windows in ((0.1, 0), (0.1, 10), (0.05, 10)):
            held = []
            errors = []
            for seed in range(100, 140):
                rng = np.random.default_rng(seed)
                model = monitor.fit(binormal(rng, 5000, 0.05, 2.1), positive="rare")
                parts = (
                    binormal(rng, 2000 * good_windows, share, 2.1),
                    binormal(rng, 40_000, share, 2.1, 0.5),
                )
                records = pd.concat(parts, ignore_index=True)
                windows = monitor.replay(records, model, 2000, seed=seed, **sample).windows[-20:]
                truth = (parts[1].label == "rare").to_numpy().reshape(20, -1).mean(axis=1)
                lower, upper = np.array([x["intervals"]["blend"]["rare"] for x in windows]).T
                held.append((lower <= truth) & (truth <= upper))
                errors.append(windows[9]["estimates"]["blend"]["rare"] - truth[9])
            covered = [np.mean(np.array(held)[:, :n]) for n in (1, 10, 20)]
            kind = "even" if "audit" in sample else "stratified"
            cells = [*(f"{x:.0%}" for x in covered), f"{100 * np.mean(errors):+.1f}"]
            rows.append([kind, f"{share:.0%}", good_windows, *cells])
    header = ["sample", "share", "good windows first", "first window covers", "first ten"]
    print_table("A classifier that got worse", [*header, "all twenty", "bias in the tenth"], rows)


def pure_shift(_: list[RealStream], data: Path) -> None:
    def frame(part: datasets.Labelled) -> pd.DataFrame:
        scores = pd.DataFrame(part.proba, columns=[f"proba_{c}" for c in part.classes])
        return scores.assign(label=np.array(part.classes)[part.labels])

    rows = {}
    for name in (name for name in datasets.SETS if (data / name).exists()):
        reference, pool = (datasets.read(data, name, part) for part in ("reference", "pool"))
        drawn = pool[datasets.uniform_windows(pool, 1000).ravel()]
        run = RealStream(name, frame(reference), frame(drawn)).run()
        lone = Blend().fit_outputs(reference.proba, reference.labels)
        tallies = lone.representation_.tally(drawn.proba, np.arange(1000 * SIZE) // SIZE, 1000)
        alone = np.abs(lone.solver_.solve(tallies) - run.truth).mean()
        rows[name] = {
            "error over WMM's": run.error("blend") / run.error("wmm"),
            "a lone window's error over WMM's": alone / run.error("wmm"),
            "coverage": run.coverage("blend"),
            "width over WMM's": run.width("blend") / run.width("wmm"),
            "windows with `scores`": len(run.where("scores").windows) / len(run.windows),
        }
    if rows:
        show("Only the mix changes", rows)


def rare(*_: object) -> None:
    rows = []
    rng = np.random.default_rng(0)
    usual = {"fraud": fraud.SHARE, "ok": 1 - fraud.SHARE}
    for name, make, mix in (
        ("by class", fraud.by_class, None),
        ("by class, with `--mix`", fraud.by_class, usual),
        ("by score", fraud.by_score, None),
    ):
        errors = []
        for _ in range(30):
            model = monitor.fit(make(rng), positive="fraud", mix=mix)
            records = fraud.plain(rng, 600_000)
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


PARTS = {
    f.__name__: f for f in (no_labels, less_to_go_on, with_labels, got_worse, pure_shift, rare)
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    threadpool_limits(1)
    streams = list(RealStream.all_in(options.data))
    for part in options.parts:
        PARTS[part](streams, options.data)


if __name__ == "__main__":
    main()
