"""Runs QuaPy and PyPI's mlquantify as black boxes, and keeps their slow results."""

import hashlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.datasets import Labelled

PEERS = ["quapy==0.2.3", "mlquantify==0.5.1", "abstention==0.1.3.1"]  # the last, for QuaPy's BCTS
CACHE = Path(os.environ.get("BENCHMARK_CACHE", Path(__file__).parent / ".cache"))


def run_script(script: str, *arguments: object, packages: Sequence[str] = PEERS) -> str:
    """Runs a script of peers/ in an environment of these packages, which it makes on first use."""
    venv = CACHE / packages[0].partition("=")[0]
    if not (venv / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", *packages], check=True)
        (venv / "complete").touch()
    python = [venv / "bin/python", "-E"]  # PYTHONPATH may lead to our own mlquantify
    return subprocess.run(
        [*python, Path(__file__).parent / "peers" / script, *map(str, arguments)],
        cwd=CACHE,
        env={**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def estimates(
    peer: str, method: str, reference: Labelled, pool: Labelled, windows: np.ndarray
) -> np.ndarray:
    """The peer's shares for each window."""
    inputs = {
        "reference": reference.proba,
        "labels": reference.labels,
        "pool": pool.proba,
        "windows": windows,
    }
    digest = hashlib.sha256(b"".join(a.tobytes() for a in inputs.values())).hexdigest()[:12]
    result = CACHE / f"{peer}-{method}-{digest}.npy"
    if not result.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file.name, **inputs)
            run_script("estimate.py", peer, method, file.name, result)
    return np.load(result)


def ppi_intervals(cases: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """For each case's labels, their scores, and the scores of the records without a label."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(cases))
        run_script("ppi.py", file.name, packages=["ppi-python==0.2.3"])
        return np.array(pickle.loads(Path(file.name).read_bytes())).clip(0, 1)
