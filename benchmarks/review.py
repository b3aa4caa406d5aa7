"""The review queue: a week's figure for a rare class, and its sample beside others."""

import logging
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

import monitor
from benchmarks.constants import cross_validated
from benchmarks.streams import SIZE, RealStream, Run
from benchmarks.tables import geometric_mean, parser, print_table
from harness import fraud

BUDGET = 300


def _made_worse(records: pd.DataFrame) -> pd.DataFrame:
    """From the middle on, fraud is only half as far from the rest, and the scores do not know."""
    later = (np.arange(len(records)) > len(records) / 2) & (records.label == "fraud")
    return records.assign(score=expit(logit(records.score) - later * fraud.GAP**2 / 2))


def weeks(_: Path, draws: int = 200) -> None:
    rows = []
    for weight_by, worse in product((None, "amount"), (False, True)):
        found = []
        for rng in map(np.random.default_rng, range(draws // 5)):
            model = monitor.fit(fraud.by_class(rng), positive="fraud", weight_by=weight_by)
            records = fraud.five_weeks(rng)
            records = _made_worse(records) if worse else records
            settings = {"review": BUDGET, "label_delay": 2, "seed": int(rng.integers(1 << 30))}
            periods = monitor.replay(
                records, model, "1d", period="week", weight_by=weight_by, **settings
            )
            weights = records.amount if weight_by else records.amount * 0 + 1
            week = (records.ts - fraud.MONDAY).dt.days // 7
            truths = (weights * (records.label == "fraud")).groupby(week).sum() / weights.groupby(
                week
            ).sum()
            for period, truth in zip(periods.windows, truths, strict=True):
                lower, upper = period["intervals"]["blend"]["fraud"]
                error = abs(period["estimates"]["blend"]["fraud"] / truth - 1)
                found.append(
                    [period["labels"], error, (upper - lower) / 2 / truth, lower <= truth <= upper]
                )
        labels, error, reach, held = np.mean(found, axis=0)
        about = ["amount" if weight_by else "count", "made worse" if worse else "steady"]
        rows.append([*about, f"{labels:,.0f}", f"{error:.0%}", f"±{reach:.0%}", f"{held:.1%}"])
    header = ["share by", "classifier", "labels a week", "error", "interval", "coverage"]
    print_table("A week's share of fraud", header, rows)


def samples(data: Path) -> None:
    """Fifty labels a window. Each error is over that of the same number of even labels alone."""

    def errors(stream: RealStream, seed: int) -> list[float]:
        rng = np.random.default_rng(seed)
        labels = stream.labels
        records = stream.records
        known = rng.random(labels.shape[:2])[..., None] < 0.05
        alone = (labels & known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        score = records[f"proba_{stream.model.classes[stream.model.mix.argmin()]}"] + 1e-6
        usual = score.groupby(np.arange(len(score)) // SIZE).transform("mean")
        chance = np.minimum(0.05 * (0.85 * score / usual + 0.15), 1)
        by_score = records.assign(
            label=records.label.where(rng.random(len(chance)) < chance), audit_probability=chance
        )
        windows = monitor.replay(by_score, stream.model, SIZE, audit=True).windows
        runs = [stream.run(review=50, seed=seed), stream.run(audit=0.05, seed=seed)]
        runs.append(Run(windows[: len(labels)], runs[0].truth))
        return [*(run.error("blend") for run in runs), np.abs(alone - runs[0].truth).mean()]

    rows = {}
    for stream in cross_validated(list(RealStream.all_in(data))):
        found = np.mean(
            [errors(stream, seed) for seed in range(max(300 // len(stream.labels), 3))], axis=0
        )
        rows[stream.name] = found / found[-1]
    rows["**all**"] = list(map(geometric_mean, zip(*rows.values(), strict=True)))
    cells = [[name, *(f"{x:.2f}" for x in row)] for name, row in rows.items()]
    print_table("Samples", ["stream", "chosen", "even", "by score", "even labels alone"], cells)


PARTS = {part.__name__: part for part in (weeks, samples)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    for part in options.parts:
        PARTS[part](options.data)
