"""One window from those of a stream's labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from mlquantify.multilabel import bounded_any
from mlquantify.typing import Ints
from mlquantify.uncertainty import Uncertainty
from monitor._engine.correct.truth import Truth
from monitor._engine.estimate.estimates import NO_METHOD, Estimate
from monitor._engine.estimate.evidence import EVIDENCE, WEAKEST_FIRST, Evidence
from monitor._engine.framing import Framing
from monitor._engine.multilabel.documents import whole_model
from monitor._engine.windows import Event, VersionShare, Window
from monitor._model.methods import BEST_FIRST, RECIPES

_STRENGTH = np.array([WEAKEST_FIRST.index(name) for name in EVIDENCE])


@dataclass(frozen=True, eq=False)
class JointWindow(Window):
    """A label without an estimate is NaN in it. Its evidence is the weakest of the labels'."""

    by_label: dict[str, Window] = field(default_factory=dict)

    @property
    def parts(self) -> Sequence[Window]:
        return list(self.by_label.values())

    def evidence_by_class(self, row: int) -> dict[str, str]:
        pairs = self.by_label.items()
        return {name: EVIDENCE[own.evidence[row]] for name, own in pairs if own.primary_of(row)}

    def versions(self) -> Iterator[VersionShare]:
        found = [{whole_model(x.name): x for x in part.versions()} for part in self.parts]
        for name, first in found[0].items():
            estimates = [own[name].estimate if name in own else None for own in found]
            yield VersionShare(name, first.traffic, _bounded(_estimate(estimates)))


def joint_window(framing: Framing, parts: Sequence[Window]) -> Window:
    """A label that lacks the window's primary method gives its own best in that place."""
    keys = [key for key in RECIPES if any(key in part.estimates for part in parts)]
    primary = _primary(keys, parts)
    estimates = {key: _estimate([part.estimates.get(key) for part in parts]) for key in keys}
    for i, part in enumerate(parts):
        _stand_in(estimates, primary, i, part)
    estimates = {key: _bounded(own) for key, own in estimates.items()}
    uncertainty = _uncertainty([part.uncertainty for part in parts])
    uncertainty.shares[:, 0] = bounded_any(uncertainty.shares[:, 0], uncertainty.shares[:, 1:])
    joint: dict[str, Any] = {
        "estimates": estimates,
        "primary": primary,
        "evidence": _weakest(parts),
        "uncertainty": uncertainty,
        "watched": _uncertainty([part.watched for part in parts]),
        "truth": _truth(parts),
        "baseline": framing.by_class([part.baseline for part in parts]),
        "scores": {x: reduce(np.fmax, (own.scores[x] for own in parts)) for x in parts[0].scores},
        "alerts": tuple(framing.alert(i, x) for i, part in enumerate(parts) for x in part.alerts),
        "events": tuple(
            Event(state, framing.alert(i, alert))
            for i, part in enumerate(parts)
            for state, alert in part.events
        ),
    }
    by_label = dict(zip(framing.plan.model.classes, parts, strict=True))
    return JointWindow(**(vars(parts[0]) | joint), by_label=by_label)


def _primary(keys: list[str], parts: Sequence[Window]) -> Ints:
    """In each row, the best of the labels' own."""
    ranks = [
        np.array([*map(BEST_FIRST.index, part.estimates), len(BEST_FIRST)])[part.primary]
        for part in parts
    ]
    places = [keys.index(key) if key in keys else NO_METHOD for key in BEST_FIRST]
    return np.array([*places, NO_METHOD])[np.min(ranks, axis=0)]


def _estimate(parts: Sequence[Estimate | None]) -> Estimate:
    present = [part for part in parts if part]
    rows = len(present[0].solved)
    shares = np.full((rows, len(parts)), np.nan)
    bounds = np.full((*shares.shape, 2), np.nan)
    for i, part in enumerate(parts):
        if part:
            shares[:, i] = part.shares[:, 1]
        if part and part.bounds is not None:
            bounds[:, i] = part.bounds[:, 1]
    has_bounds = any(part.bounds is not None for part in present)
    return Estimate(
        records=np.max([part.records for part in present], axis=0),
        covered=np.max([part.covered for part in present], axis=0),
        solved=np.any([part.solved for part in present], axis=0),
        shares=shares,
        bounds=bounds if has_bounds else None,
    )


def _stand_in(estimates: dict[str, Estimate], primary: Ints, label: int, part: Window) -> None:
    places = np.array([*map(list(estimates).index, part.estimates), NO_METHOD])
    for row in np.flatnonzero((places[part.primary] != primary) & (primary != NO_METHOD)).tolist():
        joint = list(estimates.values())[primary[row]]
        own = part.estimates.get(part.primary_of(row) or "")
        joint.shares[row, label] = own.shares[row, 1] if own else np.nan
        if joint.bounds is not None:
            joint.bounds[row, label] = (
                own.bounds[row, 1] if own and own.bounds is not None else np.nan
            )


def _bounded(found: Estimate) -> Estimate:
    some = bounded_any(found.shares[:, 0], found.shares[:, 1:])
    found.shares[:, 0] = some
    if found.bounds is not None:
        found.bounds[:, 0, 0] = np.minimum(found.bounds[:, 0, 0], some)
        found.bounds[:, 0, 1] = np.maximum(found.bounds[:, 0, 1], some)
    return found


def _uncertainty(parts: Sequence[Uncertainty]) -> Uncertainty:
    columns = np.array([list(vars(part).values()) for part in parts])[..., 1]
    return Uncertainty(*columns.transpose(1, 2, 0))


def _weakest(parts: Sequence[Window]) -> Ints:
    evidence = np.array([part.evidence for part in parts])
    is_solved = np.array([part.primary != NO_METHOD for part in parts])
    weakest = np.where(is_solved, _STRENGTH[evidence], len(EVIDENCE)).argmin(axis=0)
    found = evidence[weakest, np.arange(len(weakest))]
    return np.where(is_solved.any(axis=0), found, Evidence.UNCHECKED)


def _truth(parts: Sequence[Window]) -> Truth | None:
    if not any(part.truth for part in parts):
        return None
    shares = np.full((len(parts[0].slots), len(parts)), np.nan)
    labels = np.full_like(shares, np.inf)
    for i, part in enumerate(parts):
        if part.truth:
            rows = part.truth.labels > 0
            shares[rows, i] = part.truth.shares[rows, 1]
            labels[rows, i] = part.truth.labels[rows]
    return Truth(shares, np.nan_to_num(labels.min(axis=1), posinf=0))
