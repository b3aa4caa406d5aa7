"""What a histogram's buckets cost on the two-class real streams, against the scores themselves."""

import numpy as np

import monitor
from benchmarks.streams import SIZE, RealStream, Run
from benchmarks.tables import geometric_mean, parser, print_table
from harness.histograms import ADVISED

BOUNDS = {
    "the advised twenty": ADVISED,
    "twenty even": [i / 20 for i in range(1, 21)],
    "ten even": [i / 10 for i in range(1, 11)],
}


def in_buckets(stream: RealStream, bounds: list[float]) -> Run | None:
    """None if ``fit`` refuses the bounds."""
    try:
        model = monitor.fit(stream.reference, positive=stream.model.classes[1], buckets=bounds)
    except monitor.InputError:
        return None
    windows = monitor.replay(stream.records, model, SIZE).windows
    return Run(windows[: len(stream.labels)], stream.labels.mean(axis=1))


def main() -> None:
    ratios: dict[str, list[float]] = {name: [] for name in BOUNDS}
    coverages: dict[str, list[float]] = {name: [] for name in BOUNDS}
    raw_coverages = []
    rows = []
    for stream in RealStream.all_in(parser(__doc__).parse_args().data):
        if len(stream.model.classes) != 2:
            continue
        raw = stream.run()
        raw_coverages.append(raw.coverage("blend"))
        cells = [stream.name, f"{raw_coverages[-1]:.1%}"]
        for name, bounds in BOUNDS.items():
            if (run := in_buckets(stream, bounds)) is None:
                cells.append("refused")
                continue
            ratios[name].append(run.error("blend") / raw.error("blend"))
            coverages[name].append(run.coverage("blend"))
            cells.append(f"{ratios[name][-1]:.2f}, {coverages[name][-1]:.1%}")
        rows.append(cells)
    means = (f"{geometric_mean(ratios[x]):.3f}, {np.mean(coverages[x]):.1%}" for x in BOUNDS)
    rows.append(["**all**", f"{np.mean(raw_coverages):.1%}", *means])
    rows.append(["worst error", "", *(f"{max(ratios[x]):.2f}" for x in BOUNDS)])
    title = "The blend's error over that from the scores themselves, and its coverage"
    print_table(title, ["stream", "coverage without", *BOUNDS], rows)


if __name__ == "__main__":
    main()
