"""Delay against false alarms, for ``change`` and for its peers."""

import numpy as np
from river.drift import ADWIN
from scipy.stats import ks_2samp

from benchmarks.alert_protocol import ONSET, Streams
from mlquantify import Tally
from monitor._alerts.baselines import Baselines
from monitor._alerts.budget import Rate
from monitor._alerts.change import Detector
from monitor._alerts.kind import ActiveAlerts, Context
from monitor._alerts.unknown_versions import UnknownVersions
from monitor._base.state import States
from monitor._model.model import Model
from monitor._plan.options import plan_from_options

PANE = 100
AFTER = 20_000


def pane_tallies(model: Model, streams: Streams, rows: np.ndarray) -> np.ndarray:
    """For runs of the pool's rows: an array by pane, run and signal."""
    vectors = model.signals["proba"].representation.transform(streams.pool.proba).copy()
    return np.stack(
        [vectors[run].reshape(-1, PANE, vectors.shape[1]).sum(axis=1) for run in rows], 1
    )


def ours(
    model: Model, panes: np.ndarray, budget: float, name: str = "shiryaev_roberts"
) -> list[list[int]]:
    """Where each run alarms. The daemon's detector takes the runs side by side, as segments."""
    runs = panes.shape[1]
    options = {"window": PANE, "segment_by": ["run"], "max_segments": runs, "detector": name}
    plan = plan_from_options(model, options)
    states = States()
    baselines = Baselines(plan, states)
    active = ActiveAlerts(plan.index, states)
    context = Context(plan, states, baselines, Rate(states), active, UnknownVersions(plan, states))
    detector = Detector(context, plan.main, "proba")
    detector.aim(model.mix[None])
    alarms: list[list[int]] = [[] for _ in range(runs)]
    for i, sums in enumerate(panes):
        for run, _ in detector.update(np.arange(runs), Tally(sums, [PANE] * runs), 1 / budget, 0):
            alarms[run].append((i + 1) * PANE)
    return alarms


def adwin(scores: np.ndarray, delta: float, stop_after: float = np.inf) -> list[int]:
    detector = ADWIN(delta)
    alarms = []
    for i, score in enumerate(scores.tolist(), 1):
        detector.update(score)
        if detector.drift_detected:
            alarms.append(i)
            if i > stop_after:
                break
    return alarms


def kolmogorov_smirnov(reference: np.ndarray, scores: np.ndarray) -> list[int]:
    windows = scores.reshape(-1, 1000)
    tests = (ks_2samp(reference, window, method="asymp").pvalue for window in windows)
    return [1000 * (i + 1) for i, p in enumerate(tests) if p < 0.05]


def median_delay(runs: list[list[int]]) -> float:
    """A run that never alarms counts as infinitely late."""
    return float(
        np.median([next((at - ONSET for at in run if at > ONSET), np.inf) for run in runs])
    )
