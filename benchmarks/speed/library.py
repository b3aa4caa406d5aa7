"""The library's ``fit`` and ``predict``, beside QuaPy's and those of PyPI's mlquantify."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.neighbors import NearestNeighbors

from benchmarks import peer_cache, workloads
from benchmarks.peers.estimate import PassThrough
from benchmarks.speed.timing import Row, best_seconds
from benchmarks.speed.workload import Workload
from harness.data import draw
from mlquantify.counting import GPACC
from mlquantify.likelihood import EMQ
from mlquantify.neighbors import PWK

_PEER = "the faster of QuaPy and PyPI's mlquantify"


def _beside_peers(workload: Workload, method: type, k: int) -> Iterator[Row]:
    reference = draw(5000, [1 / k] * k, workload.seed)
    window = draw(10_000, np.random.default_rng(k).dirichlet([2] * k), workload.seed + 1).proba
    inputs = workload.folder / "inputs.npz"
    np.savez(inputs, reference=reference.proba, labels=reference.labels, window=window)
    theirs = json.loads(peer_cache.run_script("speed.py", method.__name__, inputs))
    quantifier = method(PassThrough())
    fit = partial(quantifier.fit, reference.proba, reference.labels)
    ours = best_seconds(fit, partial(quantifier.predict, window))
    works = ("`fit` of 5,000 rows", "`predict` of 10,000 rows")
    for work, own, other in zip(works, ours, theirs, strict=True):
        name = f"the library's {method.__name__}, {k} classes: {work}"
        yield Row(name, 1000 * own, _PEER, 1000 * other, unit="ms")


def _neighbours(seed: int) -> Row:
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 5000, p=workloads.MIX)
    X = rng.normal(size=(5000, 20)) + y[:, None] / 3
    queries = rng.normal(size=(20_000, 20))
    search = partial(NearestNeighbors(n_neighbors=10).fit(X).kneighbors, return_distance=False)
    works = (partial(work, queries) for work in (PWK().fit(X, y).predict, search))
    ours, theirs = best_seconds(*works)
    work = "the library's PWK: `predict` of 20,000 rows of 20 features"
    return Row(work, ours, "only scikit-learn's `kneighbors`", theirs)


def methods(workload: Workload) -> Iterator[Row]:
    for method, k in ((GPACC, 3), (GPACC, 20), (EMQ, 3)):
        yield from _beside_peers(workload, method, k)
    yield _neighbours(workload.seed)
