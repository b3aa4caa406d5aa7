"""One multi-label stream, against a stream and a queue for each label."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from threadpoolctl import threadpool_limits

import monitor
from benchmarks.tables import parser, print_table
from harness import topics
from harness.topics import DAY, MONDAY, true_shares
from mlquantify.multilabel import ANY, any_score

SETS = ("reuters_topics", "goemotions")
WINDOW = 1000
A_DAY = 5000
REVIEWS = 1000
TEN = {f"t{i}": share for i, share in enumerate(np.geomspace(0.2, 0.01, 10))}


class Case(NamedTuple):
    name: str
    reference: pd.DataFrame
    stream: pd.DataFrame

    @property
    def labels(self) -> list[str]:
        return [key.removeprefix("label_") for key in self.stream.filter(like="label_")]

    def alone(self, label: str) -> "Case":
        """As a stream of its own has it, with the classes 0 and 1."""
        names = {f"label_{label}": "label", f"score_{label}": "score"}
        frames = (x.filter(["id", "ts", *names]).rename(columns=names) for x in self[1:])
        return Case(label, *frames)


def _real(data: Path) -> Iterator[Case]:
    for name in SETS:
        files = (data / "multi-label" / name / f"{x}.csv.gz" for x in ("reference", "stream"))
        yield Case(name, *map(pd.read_csv, files))


def _moving() -> Case:
    """Each label's log odds wander from window to window, by about 0.7 around the reference's."""
    rng = np.random.default_rng(0)
    usual = logit(list(TEN.values()))
    offset = np.zeros(len(TEN))
    windows = []
    for seed in range(1, 101):
        offset = 0.9 * offset + rng.normal(0, 0.3, len(TEN))
        shares = dict(zip(TEN, expit(usual + offset), strict=True))
        windows.append(topics.topics(WINDOW, shares, seed, usual=TEN, separation=2))
    reference = topics.reference(5000, shares=TEN, usual=TEN, separation=2)
    return Case("made up, moving", reference, pd.concat(windows).drop(columns=["ts", "truth"]))


def _public(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.drop(columns=list(frame.filter(like="label")))


def _figures(documents: list[Any], name: str) -> Any:
    """Rows of the estimates, the lower bounds and the upper ones."""
    own = ((x["estimates"][x["primary"]], x["intervals"][x["primary"]]) for x in documents)
    return np.array([[shares[name], *bounds[name]] for shares, bounds in own]).T


def windows(data: Path) -> None:
    rows = []
    for case in [*_real(data), _moving()]:
        model = monitor.fit(case.reference, multi_label=True)
        found = monitor.Stream(model, WINDOW).feed(_public(case.stream))
        parts = [case.stream[x["start"] : x["end"]] for x in found]
        truth = pd.DataFrame(map(true_shares, parts))
        ratios = []
        for own in map(case.alone, case.labels):
            alone = monitor.Stream(monitor.fit(own.reference), WINDOW).feed(_public(own.stream))
            joint = np.abs(_figures(found, own.name)[0] - truth[own.name]).mean()
            ratios.append(joint / np.abs(_figures(alone, "1")[0] - truth[own.name]).mean())
        some, lower, upper = _figures(found, ANY)
        naive = [any_score(part.filter(like="score_").to_numpy()).mean() for part in parts]
        constant = true_shares(case.reference)[ANY]
        errors = [np.abs(truth[ANY] - x).mean() for x in (some, naive, constant)]
        held = ((lower <= truth[ANY]) & (truth[ANY] <= upper)).sum()
        rows.append(
            [
                case.name,
                f"{np.mean(ratios):.2f}",
                *(f"{100 * error:.2f}" for error in errors),
                f"{errors[0] / errors[1]:.2f}",
                f"{held} of {len(found)}",
                f"{100 * np.mean(upper - lower):.1f}",
            ]
        )
    header = ["set", "a label's error, over its own stream's", "`__any__`: error"]
    header += ["of the mean score", "of the reference's share", "over the mean score's"]
    print_table("Windows of 1,000, in points", [*header, "covered", "width"], rows)


def _days(model: Any, frame: pd.DataFrame, budget: float) -> list[Any]:
    """Each day's figure, where every record that is chosen is answered."""
    stream = monitor.Stream(model, "1d", periods=["day"], review={"budget": round(budget)})
    labels = frame.filter(regex="^(id|label)")
    for _, day in frame.groupby(frame.ts // DAY):
        stream.feed(_public(day))
        stream.label(labels[labels.id.isin([entry["id"] for entry in stream.review()])])
    return stream.periods()


def _in_days(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Whole days from a random start. Other ids give another sample."""
    n = len(frame) // A_DAY * A_DAY
    first = np.random.default_rng(seed).integers(len(frame) - n + 1)
    ts = MONDAY + np.arange(n) * DAY / A_DAY
    return frame[first : first + n].assign(id=[f"{seed}-{i}" for i in range(n)], ts=ts)


def queues(data: Path, runs: int) -> None:
    rows = []
    for case in _real(data):
        model = monitor.fit(case.reference, multi_label=True)
        models = {x: monitor.fit(case.alone(x).reference) for x in case.labels}
        found: dict[str, list[Any]] = {"joint": [], "alone": [], ANY: []}
        reviews = []
        for seed in range(runs):
            own = case._replace(stream=_in_days(case.stream, seed))
            truth = pd.DataFrame(
                true_shares(x) for _, x in own.stream.groupby(own.stream.ts // DAY)
            )
            days = _days(model, own.stream, REVIEWS)
            reviews += [day["labels"] for day in days]
            found[ANY].append([truth[ANY], *_figures(days, ANY)])
            for name in case.labels:
                alone = _days(models[name], own.alone(name).stream, REVIEWS / len(case.labels))
                found["joint"].append([truth[name], *_figures(days, name)])
                found["alone"].append([truth[name], *_figures(alone, "1")])
        cells = []
        widths = {}
        for key, (truth, _, lower, upper) in ((x, np.hstack(own)) for x, own in found.items()):
            widths[key] = np.mean(upper - lower)
            covered = np.mean((lower - 1e-9 <= truth) & (truth <= upper + 1e-9))
            cells.append(f"{100 * widths[key]:.1f}, {covered:.1%}")
        ratio = widths["joint"] / widths["alone"]
        rows.append([case.name, f"{np.mean(reviews):,.0f}", *cells, f"{ratio:.2f}"])
    header = ["set", "reviews", "one queue", "a queue for each label", ANY, "ratio of widths"]
    print_table("A day of 5,000 records: width in points, and coverage", header, rows)


def quiet(runs: int) -> None:
    """At one record a second, where the default budget allows the most."""
    n = 100_000
    fired = Counter[str]()
    for seed in range(runs):
        reference = topics.reference(2000, shares=TEN, usual=TEN, seed=2 * seed)
        frame = topics.topics(n, TEN, 2 * seed + 1, days=n / DAY, usual=TEN)
        stream = monitor.Stream(monitor.fit(reference, multi_label=True), 10_000, step=1000)
        kinds = [
            {x["kind"] for x in own["alerts"]} for own in stream.feed(topics.unlabelled(frame))
        ]
        for kind in ("shift", "anomaly", "change", "misfit"):
            fired[kind] += sum(is_on for is_on, _ in groupby(kind in own for own in kinds))
    row = [f"{runs * n / 1e6:g}", *fired.values()]
    print_table("False alerts, with ten quiet labels", ["million records", *fired], [row])


if __name__ == "__main__":
    arguments = parser(__doc__)
    parts = ["windows", "queues", "quiet"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--runs", type=int, default=20)
    options = arguments.parse_args()
    threadpool_limits(1)
    logging.disable()
    warnings.simplefilter("ignore", UserWarning)
    works = {
        "windows": lambda: windows(options.data),
        "queues": lambda: queues(options.data, options.runs),
        "quiet": lambda: quiet(10 * options.runs),
    }
    for part in options.parts:
        works[part]()
