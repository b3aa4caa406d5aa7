"""A model: everything that was learnt from a reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mlquantify import Representation, Solver
from mlquantify.typing import Floats
from monitor._model.decision import DecisionRule
from monitor._records.batch import Input, SegmentKey
from monitor._records.schema import Schema


@dataclass(frozen=True, eq=False)
class Method:
    reads: Input
    representation: Representation
    solver: Solver


@dataclass(frozen=True, eq=False)
class Signal:
    """What ``change`` watches: a number for each class, or one for two classes."""

    reads: Input
    representation: Representation
    means: Floats
    """Of each signal, with a row for each true class."""


@dataclass(frozen=True, eq=False)
class SegmentReference:
    """A segment's own solvers. They read the same tallies as the pooled ones."""

    counts: tuple[int, ...]
    solvers: Mapping[str, Solver]


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    counts: tuple[int, ...]
    """The reference's records of each class."""
    methods: Mapping[str, Method]
    signals: Mapping[str, Signal]
    """By the input that they read, best first."""
    rule: DecisionRule | None = None
    segment_by: tuple[str, ...] = ()
    segments: Mapping[SegmentKey, SegmentReference] = field(default_factory=dict)
    fingerprint: str = field(default="", metadata={"stored": False})
    """A digest of the rest. It is set when the model is saved or loaded."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def mix(self) -> Floats:
        return np.array(self.counts) / sum(self.counts)
