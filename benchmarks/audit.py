"""The audited estimate on real streams in time order, beside the labels alone and the rest."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.alert_protocol import as_batch, fit
from benchmarks.datasets import Labelled
from benchmarks.tables import parser, print_table
from monitor._audit import auditor
from monitor._config.stream import StreamConfig
from monitor._decode.files import RecordFile
from monitor._engine.engine import Engine
from monitor._model import fitting
from monitor._model.model import Model
from monitor._model.reference import Options, read_reference
from monitor._plan import make_plan
from monitor._replay import Replay

STREAMS = ("electricity-in-time", "rain-in-time")
SIZE = 1000


def one_draw(model: Model, stream: Labelled, chosen: np.ndarray, late: int) -> np.ndarray:
    """For each window: the error of audited, that of the newest labels alone, and coverage."""
    settings = {"model": "-", "window": {"size": SIZE}, "methods": ["pcc"], "audit": True}
    engine = Engine(make_plan("", StreamConfig.model_validate(settings), model))
    found = []
    for window in range(len(stream.labels) // SIZE):
        rows = window * SIZE + np.arange(SIZE)
        known = (rows - late * SIZE)[chosen[rows - late * SIZE]] if window >= late else rows[:0]
        if len(known):
            scores, labels = stream.proba[known], stream.labels[known]
            weights = np.ones(len(known))
            engine.auditor.add(auditor.Labelled(known // SIZE, None, scores, labels, weights))
        (closed,) = engine.feed(as_batch(stream.proba[rows]), 0).windows
        estimate, truth = closed.step.estimates.methods["audited"], stream.labels[rows].mean()
        if estimate.solved[0] and len(known):
            low, high = estimate.bounds[0, 1]
            errors = np.abs([estimate.shares[0, 1] - truth, labels.mean() - truth])
            found.append([*errors, low <= truth <= high, (high - low) / 2])
    return np.array(found)


def label_free(folder: Path) -> dict[str, str]:
    reference = read_reference(RecordFile(folder / "reference.csv.gz", {}), Options())[0]
    model = fitting.fit(reference)
    settings = {"model": "-", "window": {"size": SIZE}, "methods": list(model.methods)}
    plan = replace(make_plan("", StreamConfig.model_validate(settings), model), with_truth=True)
    run = Replay(plan, RecordFile(folder / "stream.csv.gz", {}), True)
    windows = [window for part in run.windows() for window in part if not window.partial]
    truth, cells = np.array([w.step.truth.mean[0, 1] for w in windows]), {}
    for key in plan.methods:
        estimates = [w.step.estimates.methods[key] for w in windows]
        cells[key] = f"{np.abs([e.shares[0, 1] for e in estimates] - truth).mean():.3f}"
        if estimates[0].bounds is not None:
            low, high = np.array([e.bounds[0, 1] for e in estimates]).T
            cells[key] += f", covers {np.mean((low <= truth) & (truth <= high)):.0%}"
    flagged = [any(a.subject.kind == "misfit" for a in w.alerts) for w in windows]
    return cells | {"windows with `misfit` firing": f"{np.mean(flagged):.0%}"}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=200)
    options = arguments.parse_args()
    threadpool_limits(1)
    rows, others = [], {}
    for name in STREAMS:
        model = fit(datasets.read(options.data, name, "reference"))
        stream, rng = datasets.read(options.data, name, "stream"), np.random.default_rng(0)
        for rate, late in ((0.05, 0), (0.05, 1), (0.05, 5), (0.01, 0)):
            draws = (rng.random(len(stream.labels)) < rate for _ in range(options.draws))
            results = np.concatenate([one_draw(model, stream, chosen, late) for chosen in draws])
            error, alone, covered, width = results.mean(axis=0)
            figures = [f"{error:.4f}", f"{alone:.4f}", f"{error / alone:.2f}", f"{covered:.1%}"]
            rows.append([name, f"{rate:.0%}", late, *figures, f"±{width:.3f}"])
        others[name] = label_free(options.data / name)
    header = ["stream", "labelled", "windows late", "audited", "labels alone", "ratio"]
    print_table("Mean absolute error", [*header, "coverage", "interval"], rows)
    rows = [[key, *(cells[key] for cells in others.values())] for key in others[STREAMS[0]]]
    print_table("Label-free methods on the same windows", ["method", *STREAMS], rows)


if __name__ == "__main__":
    main()
