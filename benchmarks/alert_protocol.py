"""The streams of the alert protocol, and the monitor that they are fed to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.datasets import Labelled
from monitor._data.batch import Batch
from monitor._data.reference import Reference
from monitor._data.schema import Schema
from monitor._model.fitting import fit_reference
from monitor._model.model import Model
from monitor._plan.decoding import decoder_for
from monitor._plan.options import plan_from_options
from monitor._stream.intake import Decoded
from monitor._stream.pipeline import Pipeline

ONSET = 20_000
RATE = 100
"""Records a second. The default budget of false alerts depends on it."""
_START = 20_000 * 86_400 * 10**6


def as_batch(proba: np.ndarray) -> Batch:
    return Batch(
        rows=np.arange(len(proba)),
        ts=np.zeros(len(proba), int),
        pred=proba.argmax(axis=1),
        proba=proba,
    )


def binormal(
    rng: np.random.Generator, n: int, share: float, separation: float, disguise: float = 0.0
) -> pd.DataFrame:
    """Records of two classes with normal scores, calibrated for a share of 5%. ``disguise`` moves
    the rare class's that part of the way to the other's."""
    is_rare = rng.random(n) < share
    signal = rng.normal(separation * (1 - disguise) * is_rare)
    score = expit(separation * (signal - separation / 2) + logit(0.05))
    return pd.DataFrame({"score": score, "label": np.where(is_rare, "rare", "usual")})


def fit(reference: Labelled) -> Model:
    schema = Schema(tuple(reference.classes))
    records = as_batch(reference.proba)
    return fit_reference(Reference(schema, records, reference.labels))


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
        share = self.mix[self.rarest]
        others = self.mix.copy()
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
    model: Model, proba: np.ndarray, size: Any, step: Any, rate: float = RATE, **settings: Any
) -> list[tuple[str, int]]:
    """The kind and the window's end of each alert that fires. Only the blend is solved."""
    options = {"window": size, "step": step, "methods": ["wmm", "blend"], **settings}
    plan = plan_from_options(model, options)
    events = []
    pipeline = Pipeline(plan, decoder_for(plan), lambda taken: events.extend(taken.events))
    for at in range(0, len(proba), 100_000):
        batch = as_batch(proba[at : at + 100_000])
        batch.ts[:] = _START + (at + batch.rows) * (1e6 / rate)
        pipeline.intake.take(Decoded(batch, {}, str))
    return [(x.alert.subject.kind, x.at.end) for x in events if x.state == "firing"]
