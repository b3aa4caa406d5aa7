"""Checked records, column by column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats, Ints

Input = Literal["pred", "proba", "features", "label", "scores"]
SegmentKey = tuple[str, ...]
"""A segment's value for each field. The whole stream is the empty tuple."""

OTHER = "__other__"
MISSING = "__missing__"


class Reason(StrEnum):
    """Why a record was left out. The values are metric labels."""

    MALFORMED = "malformed"
    TOO_LONG = "too_long"
    NO_PREDICTION = "no_prediction"
    BAD_PROBA = "bad_proba"
    UNKNOWN_CLASS = "unknown_class"
    BAD_FEATURES = "bad_features"
    BAD_TIMESTAMP = "bad_timestamp"
    FUTURE_TIMESTAMP = "future_timestamp"
    LATE = "late"
    BAD_FIELD = "bad_field"
    MODEL_VERSION = "model_version"
    DROPPED = "dropped"


class Fault(NamedTuple):
    reason: Reason
    message: str


Faults = dict[int, Fault]
"""The first thing wrong with each bad row."""


@dataclass(frozen=True, eq=False)
class Segments:
    """Each record's segment, as a position in ``keys``."""

    codes: Ints
    keys: list[SegmentKey]

    def __getitem__(self, rows: Any) -> "Segments":
        return Segments(self.codes[rows], self.keys)

    @classmethod
    def joined(cls, parts: Sequence["Segments"]) -> Self:
        places: dict[SegmentKey, int] = {}
        codes = [
            np.array([places.setdefault(key, len(places)) for key in part.keys], int)[part.codes]
            for part in parts
        ]
        return cls(np.concatenate(codes), list(places))


@dataclass(frozen=True, eq=False)
class Batch:
    """A record that lacks an input has -1 in ``pred``, or a row of NaN in a matrix."""

    rows: Ints
    """Where each record stood among those that were decoded."""
    ts: Ints
    """Microseconds since the epoch."""
    pred: Ints
    proba: Floats | None = None
    features: Floats | None = None
    segments: Segments | None = None
    label: Ints | None = None
    weight: Floats | None = None
    """1 over a label's chance of being audited. At 0 the label is only a truth to compare with."""
    ids: Array | None = None

    @property
    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else np.nan_to_num(self.weight, nan=1)

    def scores(self, k: int) -> Floats:
        """The posteriors, or else the prediction as one, or else zeros."""
        hard = (self.pred[:, None] == np.arange(k)).astype(float)
        return hard if self.proba is None else np.where(np.isnan(self.proba), hard, self.proba)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Bools | Ints) -> Self:
        columns = (getattr(self, field.name) for field in fields(self))
        parts: list[Any] = [None if column is None else column[rows] for column in columns]
        return type(self)(*parts)

    def without(self, rows: list[int]) -> Self:
        kept = np.delete(np.arange(len(self)), rows)
        if self.proba is None or not self.proba.flags.f_contiguous:
            return self[kept]
        # It stays column by column, which is the fast layout for tallying.
        return replace(replace(self, proba=None)[kept], proba=self.proba.T.take(kept, axis=1).T)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> Self:
        columns: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            found = [getattr(part, name) for part in parts]
            like = next((column for column in found if column is not None), None)
            if isinstance(like, Segments):
                columns[name] = Segments.joined(found)
            elif like is not None:
                columns[name] = np.concatenate(
                    [
                        _absent(like, len(part)) if column is None else column
                        for part, column in zip(parts, found, strict=True)
                    ]
                )
        return cls(**columns)

    def input(self, name: Input, k: int = 0) -> tuple[Array, Bools]:
        """An input's values, and which records have it."""
        values = self.scores(k) if name == "scores" else getattr(self, name)
        if values is None:
            return np.empty((len(self), 0)), np.zeros(len(self), dtype=bool)
        return values, values >= 0 if values.ndim == 1 else ~np.isnan(values[:, 0])


def _absent(like: Array, n: int) -> Array:
    return np.full((n, *like.shape[1:]), {"f": np.nan, "i": -1}.get(like.dtype.kind), like.dtype)
