"""The alert protocol: false alerts, delays and power, beside ADWIN and the per-window KS test."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import alert_curves as curves
from benchmarks import datasets
from benchmarks.alert_protocol import ONSET, Streams, alerts, fit
from benchmarks.datasets import Labelled
from benchmarks.tables import geometric_mean, parser, print_table
from monitor._alerts.budget import DEFAULT_RECORDS, DEFAULT_TIME
from monitor._base.clock import SECOND
from monitor._model.model import Model

KINDS = ("shift", "anomaly", "change", "misfit")
BUDGETS = {
    "`false_alarm_every: 1000000`": 1e6,
    "the defaults, up to 4 records a second": DEFAULT_RECORDS,
    **{f"the defaults, at {r:,} a second": r * DEFAULT_TIME / SECOND for r in (100, 1000)},
}
DELTAS = (0.05, 0.002)


@dataclass(frozen=True)
class Case:
    name: str
    reference: Labelled
    model: Model
    streams: Streams

    def delay(self, kind: str, proba: np.ndarray, size: int, step: int) -> float:
        fired = alerts(self.model, proba, size, step, kinds=[kind])
        return next((at - ONSET for _, at in fired if at > ONSET), np.inf)


def quiet(cases: list[Case]) -> None:
    """Each reference watches 100,000 records in each of two windows, at one record a second. That
    is where the default budget allows the most."""
    rows = []
    total = Counter[str]()
    for case in cases:
        for size in (200, len(case.reference.labels)):
            fired = Counter[str]()
            for _ in range(85):
                model = fit(case.streams.reference(size))
                for window in ((10_000, 1000), (1000, 200)):
                    proba = case.streams.varying(np.zeros(100_000))
                    fired.update(kind for kind, _ in alerts(model, proba, *window, rate=1))
            rows.append([case.name, f"{size:,}", "17", *(fired[kind] for kind in KINDS)])
            total += fired
    rows.append(["**all**", "", 17 * len(rows), *(total[k] for k in KINDS)])
    print_table(
        "Quiet: false alerts", ["set", "labels in a reference", "million records", *KINDS], rows
    )


def step(cases: list[Case]) -> None:
    results = {case.name: dict(_operating_points(case)) for case in cases}
    few = [case.name for case in cases if len(case.model.classes) <= 4]
    rows = []
    for detector in next(iter(results.values())):
        delays = {name: found[detector][0] for name, found in results.items()}
        ratio = geometric_mean(delays[n] / results[n]["ADWIN, delta 0.002"][0] for n in few)
        alarms, records = np.sum([found[detector][1:] for found in results.values()], axis=0)
        rate = f"{1e7 * alarms / records:,.1f} ({alarms:,.0f} in {records / 1e6:.0f}M)"
        rows.append([detector, rate, *(f"{d:,.0f}" for d in delays.values()), f"{ratio:.2f}"])
    header = ["detector", "false alarms per 10M", *results, "over ADWIN's default"]
    print_table("Step: median delay in records", header, rows)


def _operating_points(case: Case) -> Iterator[tuple[str, tuple[float, int, int]]]:
    """Each detector's median delay, its false alarms, and the quiet records behind those."""
    streams = case.streams
    model = case.model
    gain = np.repeat([0, 0.1], [ONSET, curves.AFTER])
    stepped = np.array([streams.rows(gain) for _ in range(400)])
    calm = np.array([streams.rows(np.zeros(500_000)).astype(np.int32) for _ in range(60)])
    panes = [curves.pane_tallies(model, streams, rows) for rows in (stepped, calm)]
    for setting, budget in BUDGETS.items():
        delays, alarms = (curves.ours(model, runs, budget) for runs in panes)
        name = f"change, {setting}"
        yield name, (curves.median_delay(delays), sum(map(len, alarms)), calm.size)
    if len(model.classes) > 4:
        panes = [runs[:, : runs.shape[1] // 10] for runs in panes]
    for name in ("adwin", "page_hinkley"):
        delays = curves.ours(model, panes[0][:, :100], 1e7, name)
        alarms = curves.ours(model, panes[1][:, :10], 1e7, name)
        found = (curves.median_delay(delays), sum(map(len, alarms)), 500_000 * len(alarms))
        yield f"change, detector: {name}", found
    scores = streams.pool.proba[:, streams.rarest]
    for delta in DELTAS:
        runs = stepped if delta == DELTAS[-1] else stepped[:100]
        delays = [curves.adwin(scores[run], delta, ONSET) for run in runs]
        count = sum(len(curves.adwin(scores[run], delta)) for run in calm[:8])
        yield f"ADWIN, delta {delta}", (curves.median_delay(delays), count, calm[:8].size)
    known = case.reference.proba[:, streams.rarest]
    delays = [curves.kolmogorov_smirnov(known, scores[run]) for run in stepped[:50]]
    count = len(curves.kolmogorov_smirnov(known, scores[calm[0]]))
    yield "KS at 0.05, per 1,000", (curves.median_delay(delays), count, calm[0].size)


def faults(cases: list[Case]) -> None:
    def row(case: Case) -> list[object]:
        streams = case.streams
        cells = []
        false = Counter[str]()
        for fault, kind in product(("constant", "temperature"), ("anomaly", "misfit")):
            runs = (case.delay(kind, streams.fault(fault, 10_000), 5000, 5000) for _ in range(50))
            cells.append(f"{np.mean([delay <= 10_000 for delay in runs]):.0%}")
        for run in range(100):
            mixes = streams.rng.dirichlet(np.full(len(streams.mix), 0.5), 4)
            labels = np.concatenate([streams.rng.choice(len(m), 50_000, p=m) for m in mixes])
            proba = streams.pool.proba[streams.pool.draw(labels, streams.rng)]
            model = fit(streams.reference(len(case.reference.labels))) if run % 2 else case.model
            false.update(kind for kind, _ in alerts(model, proba, 5000, 5000, rate=1))
        return [case.name, *cells, false["anomaly"], false["misfit"]]

    header = ["set", "constant: anomaly", "misfit", "flattened: anomaly", "misfit"]
    header += ["in 20M records of label shift: anomaly", "misfit"]
    print_table("Faults, within two windows of 5,000", header, map(row, cases))


PARTS: dict[str, Callable[[list[Case]], None]] = {
    part.__name__: part for part in (quiet, step, faults)
}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    threadpool_limits(1)
    for part in options.parts:
        cases = []
        for name in datasets.SETS:
            reference, pool = (datasets.read(options.data, name, p) for p in ("reference", "pool"))
            streams = Streams(pool, reference.mix, np.random.default_rng(0))
            cases.append(Case(name, reference, fit(reference), streams))
        PARTS[part](cases)


if __name__ == "__main__":
    main()
