"""The streams of the alert protocol, and the engine that they are fed to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.datasets import Labelled
from monitor._config.stream import StreamConfig
from monitor._engine.engine import Engine
from monitor._model import fitting
from monitor._model.model import Model
from monitor._plan import make_plan
from monitor._records.batch import Batch
from monitor._records.schema import Schema

ONSET = 20_000


def as_batch(proba: np.ndarray) -> Batch:
    return Batch(np.arange(len(proba)), np.zeros(len(proba), int), proba.argmax(axis=1), proba)


def fit(reference: Labelled) -> Model:
    schema, records = Schema(tuple(reference.classes)), as_batch(reference.proba)
    return fitting.fit(fitting.Reference(schema, records, reference.labels))


@dataclass(frozen=True)
class Streams:
    """Draws from a pool, around the class mix of a set's reference."""

    pool: Labelled
    mix: np.ndarray
    rng: np.random.Generator

    @property
    def rarest(self) -> int:
        return int(self.mix.argmin())

    def reference(self, size: int) -> Labelled:
        """`fit` refuses a class with fewer than two records, so each has at least two."""
        counts = np.maximum(self.rng.multinomial(size, self.mix), 2)
        return self.pool[self.pool.draw_counts(counts, self.rng)]

    def rows(self, gain: np.ndarray) -> np.ndarray:
        """A record for each value of ``gain``, by which the rarest class's share has risen."""
        share, others = self.mix[self.rarest], self.mix.copy()
        others[self.rarest] = 0
        labels = self.rng.choice(len(others), len(gain), p=others / others.sum())
        labels[self.rng.random(len(gain)) < share + gain] = self.rarest
        return self.pool.draw(labels, self.rng)

    def step(self, gain: float, after: int) -> np.ndarray:
        return self.pool.proba[self.rows(np.repeat([0, gain], [ONSET, after]))]

    def varying(self, gain: np.ndarray) -> np.ndarray:
        return self.pool.proba[self.rows(gain)]

    def fault(self, kind: str, after: int) -> np.ndarray:
        proba = self.step(0, after)
        if kind == "constant":
            proba[ONSET:][self.rng.random(after) < 0.15] = 1 / len(self.mix)
        else:
            proba[ONSET:] **= 0.5
        return proba / proba.sum(axis=1, keepdims=True)


def alerts(
    model: Model, proba: np.ndarray, size: int, step: int, **settings: Any
) -> list[tuple[str, int]]:
    """The kind and the record of each alert that fires. Only the primary method is solved."""
    config = {"model": "-", "window": {"size": size, "step": step}, "alerts": settings}
    plan = make_plan("", StreamConfig.model_validate(config | {"methods": ["wmm"]}), model)
    engine, fired = Engine(plan), []
    engine.alerts.budget.timed = False
    for at in range(0, len(proba), 100_000):
        for window in engine.feed(as_batch(proba[at : at + 100_000]), 0).windows:
            started = (alert for state, alert in window.events if state == "firing")
            fired += [(alert.subject.kind, window.step.end) for alert in started]
    return fired
