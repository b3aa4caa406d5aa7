"""The error of every method, ours and the peers', on the same windows of 1,000 records."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks import datasets, other_classifiers, peer_cache
from benchmarks.datasets import Labelled
from benchmarks.tables import geometric_mean, parser, print_table
from mlquantify import Quantifier, counting, likelihood, matching

OURS: dict[str, Callable[[], Quantifier]] = {
    "WMM": matching.WMM,
    "CC": counting.CC,
    "PCC": counting.PCC,
    "GACC": partial(counting.GACC, solver="exact"),
    "GPACC": partial(counting.GPACC, solver="exact"),
    "EMQ": likelihood.EMQ,
    "EMQ, recalibrated": partial(likelihood.EMQ, recalibrate=True),
}
BINARY = {
    **{name: getattr(counting, name) for name in ("ACC", "TAC", "TX", "TMAX", "T50", "MS", "MS2")},
    "DyS": matching.DyS,
    "HDy": matching.HDy,
}
# Each method's name in QuaPy and in PyPI's mlquantify.
PEER_NAMES = {
    "CC": ("CC", "counting.CC"),
    "PCC": ("PCC", "counting.PCC"),
    "GACC": ("ACC", "counting.GACC"),
    "GPACC": ("PACC", "counting.GPACC"),
    "EMQ": ("EMQ", "likelihood.EMQ"),
    "EMQ, recalibrated": ("EMQ+BCTS", None),
    "KDEy-ML": ("KDEyML", "matching.KDEyML"),
    "ACC": ("ACC", "counting.ACC"),
    "TAC": (None, "counting.TAC"),
    "TX": ("X", "counting.TX"),
    "TMAX": ("MAX", "counting.TMAX"),
    "T50": ("T50", "counting.T50"),
    "MS": ("MS", "counting.MS"),
    "MS2": ("MS2", "counting.MS2"),
    "DyS": ("DyS", "matching.DyS"),
    "HDy": ("HDy", "matching.HDy"),
}
PEERS = ("quapy", "mlquantify")


class Trial:
    """One set's windows, and what each method made of them."""

    def __init__(self, reference: Labelled, pool: Labelled, windows: int) -> None:
        self._reference = reference
        self._pool = pool
        self._windows = datasets.uniform_windows(pool, windows)
        self._truth = np.eye(len(pool.classes))[pool.labels[self._windows]].mean(axis=1)
        self.estimates: dict[tuple[str, str], np.ndarray] = {}

    def run_ours(self, methods: dict[str, Callable[[], Quantifier]]) -> "Trial":
        for name, make in methods.items():
            q = make().fit_outputs(self._reference.proba, self._reference.labels)
            shares = [list(q.aggregate(self._pool.proba[rows]).values()) for rows in self._windows]
            self.estimates["ours", name] = np.array(shares)
        return self

    def run_all(self) -> "Trial":
        binary = len(self._pool.classes) == 2
        for name, names in PEER_NAMES.items():
            for peer, theirs in zip(PEERS, names, strict=True):
                if theirs and (binary or name not in BINARY):
                    arguments = (self._reference, self._pool, self._windows)
                    self.estimates[peer, name] = peer_cache.estimates(peer, theirs, *arguments)
        return self.run_ours(OURS | BINARY if binary else OURS)

    def error(self, key: tuple[str, str]) -> float:
        return float(np.abs(self.estimates[key] - self._truth).mean())

    def best_peer(self, binary_too: bool) -> tuple[str, str]:
        peers = (key for key in self.estimates if key[0] != "ours")
        return min((key for key in peers if binary_too or key[1] not in BINARY), key=self.error)

    def cell(self, *key: str) -> str:
        return f"{self.error((key[0], key[1])):.4f}" if key in self.estimates else ""


def disagreement(trials: list[Trial], peer: str, name: str) -> str:
    pairs = [t.estimates for t in trials if {(peer, name), ("ours", name)} <= t.estimates.keys()]
    gaps = [np.abs(found[peer, name] - found["ours", name]).mean() for found in pairs]
    return f"{max(gaps):.4f}" if gaps else ""


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--windows", type=int, default=1000)
    options = arguments.parse_args()
    sets = {
        n: [datasets.read(options.data, n, p) for p in ("reference", "pool")] for n in datasets.SETS
    }
    trials = {name: Trial(r, pool, options.windows).run_all() for name, (r, pool) in sets.items()}
    every = list(trials.values())
    names = ["WMM", *PEER_NAMES]
    rows = [
        [name, who, *cells]
        for name in names
        for who in ("ours", *PEERS)
        if any(cells := [t.cell(who, name) for t in every])
    ]
    print_table("Mean absolute error", ["method", "by", *trials], rows)
    rows = []
    for field, binary_too in (("any number of classes", False), ("binary methods too", True)):
        best = [t.best_peer(binary_too) for t in every]
        ratios = [t.error(("ours", "WMM")) / t.error(b) for t, b in zip(every, best, strict=True)]
        cells = [f"{ratio:.2f} ({name})" for ratio, (_, name) in zip(ratios, best, strict=True)]
        rows.append([field, *cells, f"**{geometric_mean(ratios):.3f}**"])
    print_table("WMM's error over the best peer's", ["peers", *trials, "geometric mean"], rows)
    gaps = [[name, *(disagreement(every, peer, name) for peer in PEERS)] for name in names]
    title = "Mean gap between our estimates and the peer's, on the set where it is largest"
    print_table(title, ["method", *PEERS], [row for row in gaps if any(row[1:])])
    others = {
        name: Trial(*other_classifiers.make(name), options.windows // 5).run_ours(OURS)
        for name in other_classifiers.OTHERS
    }
    rows = [[name, *(t.cell("ours", name) for t in others.values())] for name in OURS]
    print_table("Other classifiers", ["method", *others], rows)


if __name__ == "__main__":
    main()
