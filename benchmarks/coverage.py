"""How often 95% intervals hold the true share, over references that are drawn again and again."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.tables import parser, print_table
from mlquantify import Tally
from mlquantify.counting import GACC, GPACC
from mlquantify.matching import WMM

SIZES = (100, 1000, 100_000)
RARE = (0, 0.001, 0.01)
METHODS = {"GACC": GACC(solver="exact"), "GPACC": GPACC(solver="exact"), "WMM": WMM()}


def times_drawn(pool: Labelled, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How often each record of the pool is in a window with these class counts."""
    if counts.sum() < len(pool.labels):
        return np.bincount(pool.draw_counts(counts, rng), minlength=len(pool.labels))
    times = np.zeros(len(pool.labels), dtype=int)
    for rows, n in zip(pool.members, counts, strict=True):
        times[rows] = rng.multinomial(n, np.full(len(rows), 1 / len(rows)))
    return times


def one_reference(pool: Labelled, size: int, rng: np.random.Generator) -> np.ndarray:
    """Coverage by method and window size: at a uniform mix, then at each rare share."""
    reference = pool[rng.integers(len(pool.labels), size=size)]
    rarest = pool.mix.argmin()
    others = pool.mix * (np.arange(len(pool.mix)) != rarest) / (1 - pool.mix[rarest])
    others /= others.sum()
    rare = [(1 - share) * others + share * (others == 0) for share in RARE]
    counts = np.array(
        [
            rng.multinomial(n, mix)
            for n in SIZES
            for mix in (rng.dirichlet([1] * len(others)), *rare)
        ]
    )
    times = np.array([times_drawn(pool, c, rng) for c in counts], float)
    records = counts.sum(axis=1)
    truth = counts / records[:, None]
    found = []
    for name, q in METHODS.items():
        q.fit_outputs(reference.proba, reference.labels)
        vectors = q.representation_.transform(
            pool.proba.argmax(1) if name == "GACC" else pool.proba
        )
        low, high = q.solver_.intervals(Tally(times @ vectors, records))
        held = ((low <= truth) & (truth <= high)).reshape(len(SIZES), 1 + len(RARE), -1)
        found.append(np.column_stack([held[:, 0].mean(axis=1), held[:, 1:, rarest]]))
    return np.array(found)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--references", type=int, default=1000, help="a fifth with 20 classes")
    options = arguments.parse_args()
    threadpool_limits(1)
    results = {}
    for name in datasets.SETS:
        pool = datasets.read(options.data, name, "pool")
        rng = np.random.default_rng(0)
        size = len(datasets.read(options.data, name, "reference").labels)
        draws = options.references // (5 if len(pool.classes) > 4 else 1)
        results[name] = 100 * np.mean(
            [one_reference(pool, size, rng) for _ in range(draws)], axis=0
        )
    results["all"] = np.mean(list(results.values()), axis=0)
    cases = [(m, method, s, n) for m, method in enumerate(METHODS) for s, n in enumerate(SIZES)]
    rows = [[a, f"{n:,}", *(f"{r[m, s, 0]:.1f}" for r in results.values())] for m, a, s, n in cases]
    print_table("Coverage (%), uniform mixes", ["method", "window", *results], rows)
    rows = [
        [a, f"{n:,}", *(f"{r[m, s, 1:].min():.1f}" for r in results.values())]
        for m, a, s, n in cases
    ]
    title = "Coverage (%) of the rarest class: the worst of true shares of 0, 0.1% and 1%"
    print_table(title, ["method", "window", *results], rows)


if __name__ == "__main__":
    main()
