"""The audited estimate on real streams in time order, beside the labels alone and the rest."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.alert_protocol import fit
from benchmarks.datasets import Labelled
from benchmarks.tables import parser, print_table
from monitor import Stream
from monitor._model.model import Model

STREAMS = ("electricity-in-time", "rain-in-time")
SIZE = 1000


def one_draw(model: Model, stream: Labelled, chosen: np.ndarray, late: int) -> np.ndarray:
    """For each window: the error of audited, that of the newest labels alone, and coverage."""
    monitor, found = Stream(model, SIZE, methods=["pcc"], audit=True), []
    for window in range(len(stream.labels) // SIZE):
        rows = window * SIZE + np.arange(SIZE)
        known = (rows - late * SIZE)[chosen[rows - late * SIZE]] if window >= late else rows[:0]
        if len(known):
            monitor.label([{"id": i, "label": stream.classes[stream.labels[i]]} for i in known])
        (closed,) = monitor.feed([{"id": i, "proba": stream.proba[i]} for i in rows])
        truth, name = stream.labels[rows].mean(), stream.classes[1]
        if "audited" in closed["estimates"] and len(known):
            low, high = closed["intervals"]["audited"][name]
            shares = np.array([closed["estimates"]["audited"][name], stream.labels[known].mean()])
            found.append([*np.abs(shares - truth), low <= truth <= high, (high - low) / 2])
    return np.array(found)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--draws", type=int, default=200)
    options = arguments.parse_args()
    threadpool_limits(1)
    rows = []
    for name in STREAMS:
        model = fit(datasets.read(options.data, name, "reference"))
        stream, rng = datasets.read(options.data, name, "stream"), np.random.default_rng(0)
        for rate, late in ((0.05, 0), (0.05, 1), (0.05, 5), (0.01, 0)):
            draws = (rng.random(len(stream.labels)) < rate for _ in range(options.draws))
            results = np.concatenate([one_draw(model, stream, chosen, late) for chosen in draws])
            error, alone, covered, width = results.mean(axis=0)
            figures = [f"{error:.4f}", f"{alone:.4f}", f"{error / alone:.2f}", f"{covered:.1%}"]
            rows.append([name, f"{rate:.0%}", late, *figures, f"±{width:.3f}"])
    header = ["stream", "labelled", "windows late", "audited", "labels alone", "ratio"]
    print_table("Mean absolute error", [*header, "coverage", "interval"], rows)


if __name__ == "__main__":
    main()
