"""Checks the bounds of ``fit --buckets``, says what they cost, and proposes better ones."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed, quoted
from monitor._data.reference import Reference
from monitor._data.schema import Schema
from monitor._model.model import Model
from monitor._model.precision import half_widths, is_too_weak, strength, typical_blend
from monitor._read.fields.scores import lone_scores

MAX_BUCKETS = 1000
_PROPOSED = 20
_DEAR = 1.25
"""Buckets that widen the interval by this factor are worth changing."""


class Problem(NamedTuple):
    """Two classes, fitted with and without the buckets."""

    name: str
    reference: Reference
    """With its own scores."""
    raw: Model
    bucketed: Model

    @property
    def is_blind(self) -> bool:
        """Whether the buckets say next to nothing, and have lost most of what the scores say."""
        kept = (strength(self.bucketed) or 0) / (strength(self.raw) or 1)
        return is_too_weak(self.bucketed) and kept < 0.5


def bounds_in(given: Any, previous: Schema | None, schema: Schema) -> tuple[float, ...]:
    """The finite bounds that ``--buckets`` gives, or else those of the model that is replaced."""
    if given is None:
        is_alike = previous and (previous.classes, previous.scores) == (
            schema.classes,
            schema.scores,
        )
        return previous.bounds if previous and is_alike else ()
    if isinstance(given, str) and given == "none":
        return ()
    try:
        bounds = np.array(
            given.strip("[]() ").split(",") if isinstance(given, str) else given, float
        )
    except (ValueError, TypeError):
        bounds = np.array([np.nan])
    if bounds.ndim != 1 or np.isnan(bounds).any() or not np.isfinite(bounds).any():
        raise InputError(f"--buckets takes upper bounds, as in 0.1,0.5,0.9,1, not {quoted(given)}")
    if len(bounds) > MAX_BUCKETS:
        raise InputError(f"--buckets: {len(bounds):,} is over the limit of {MAX_BUCKETS:,}")
    return tuple(np.unique(bounds[np.isfinite(bounds)]).tolist())


def cost_of(schema: Schema, problems: Sequence[Problem], window: int) -> str:
    """Says how much wider the buckets make the interval. It refuses those that leave nothing."""
    fitted = [x for x in problems if x.raw.has_reference and not is_too_weak(x.raw)]
    heading = f"Scores are read as their buckets, with the bounds {_text(schema.bounds)}."
    if not fitted:
        return heading
    if blind := [x for x in fitted if x.is_blind]:
        raise InputError(
            f"the bounds {_text(schema.bounds)} cannot tell {listed(x.name for x in blind)} from "
            f"the rest, though the scores can. {_cure(schema, fitted)}"
        )
    widths = {x.name: (_width(x.bucketed, window), _width(x.raw, window)) for x in fitted}
    name = max(widths, key=lambda x: widths[x][0] / widths[x][1])
    bucketed, raw = widths[name]
    if bucketed > _DEAR * raw:
        problem = f"these buckets make the interval of {name!r} {bucketed / raw:.1f} times as wide."
        warnings.warn(f"{problem} {_cure(schema, fitted)}", stacklevel=3)
    which = "at worst, for" if len(widths) > 1 else "for"
    return (
        f"{heading}\nThe usual interval is then ±{100 * bucketed:.2f} points {which} {name!r}, "
        f"against ±{100 * raw:.2f} from the scores themselves."
    )


def _width(model: Model, window: int) -> float:
    uncertainty = typical_blend(model, window)
    assert uncertainty is not None
    return float(half_widths(uncertainty)[1])


def _cure(schema: Schema, problems: Sequence[Problem]) -> str:
    return (
        f"Give the histogram these bounds, and fit with them: {_text(_proposed(schema, problems))}"
    )


def _proposed(schema: Schema, problems: Sequence[Problem]) -> list[float]:
    """Round bounds that give each bucket about as much of the reference, at an even mix."""
    scores = []
    weights = []
    for problem in problems:
        if data := problem.reference.having("proba"):
            about = problem.reference.schema
            scores.append(data.values[:, about.classes.index(str(about.positive))])
            weights.append(1 / np.bincount(data.labels)[data.labels])
    order = np.argsort(ordered := np.concatenate(scores))
    below = np.concatenate(weights)[order].cumsum()
    levels = (np.arange(_PROPOSED) + 0.5) / _PROPOSED
    middles: Floats = ordered[order][np.searchsorted(below, levels * below[-1])]
    values = np.unique(lone_scores(middles, schema)).tolist()
    return list(map(_round_between, values, values[1:]))


def _round_between(low: float, high: float) -> float:
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 17))
    return next((x for x in rounded if low < x < high), low)


def _text(bounds: Sequence[float]) -> str:
    shown = [f"{x:.12g}" for x in bounds]
    return ",".join(shown if len(shown) <= 2 * _PROPOSED else [*shown[:3], "…", *shown[-3:]])
