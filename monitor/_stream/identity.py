"""What stored tallies were made under, and so whether a stream can go on with them."""

from collections.abc import Collection
from itertools import accumulate
from math import isnan
from typing import Any, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._base.state import State
from monitor._data.rows import RowIndex
from monitor._plan.layout import UNANSWERED
from monitor._plan.plan import Plan


class StoredStretch(msgspec.Struct, frozen=True):
    """Where one model's tallies stand in a row."""

    version: str
    start: int
    blocks: dict[str, int]
    """Each one's width, in order. It is 0 where that is not known, and so is as it is now."""


class Identity(State):
    stepwise = True
    model: str
    window: tuple[bool, int, int, int]
    """Whether it is in time, its size, its step and its lateness."""
    stretches: dict[str, StoredStretch]
    segment_by: tuple[str, ...]
    slots: int
    classes: tuple[str, ...]
    is_multi_label: bool
    features: tuple[str, ...]
    baselines: dict[str, Any]
    """Each problem's setting."""
    primaries: dict[str, str]
    """For each problem, the method whose bias its primary estimate has."""
    weight_by: str | None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        config = plan.config
        window = config.window
        problems = list(enumerate(plan.index.names))
        stretches = {}
        for version, columns in zip(plan.versions, plan.layout.columns, strict=True):
            widths = {name: x.stop - x.start for name, x in version.stretch.blocks.items()}
            stretches[version.key] = StoredStretch(version.name, columns.start, widths)
        return cls(
            model=plan.model.fingerprint,
            window=(window.size.is_time, window.size.amount, window.stride.amount, window.lateness),
            stretches=stretches,
            segment_by=config.segment_by,
            slots=config.max_segments if config.segment_by else 0,
            classes=plan.model.classes,
            is_multi_label=plan.index.is_multi_label,
            features=plan.model.schema.features,
            baselines={name: _baseline_setting(plan, problem) for problem, name in problems},
            primaries={name: _fitted_primary(plan, problem) for problem, name in problems},
            weight_by=config.weight_by,
        )

    @property
    def index(self) -> RowIndex:
        return RowIndex(self.classes, self.is_multi_label)

    def changes(self, old: "Identity", in_use: Collection[str]) -> list[str]:
        """The reasons, if any, for which tallies from ``old`` cannot be used. ``in_use`` are the
        models that made them."""
        shared = self.stretches.keys() & old.stretches.keys()

        def blocks(identity: Identity, key: str) -> set[str]:
            """Records are read for the first model's features, so an earlier one may lose PWK."""
            names = set(identity.stretches[key].blocks)
            return names if key == self.model else names - {"pwk", "features"}

        differs = {
            "model": not self.has_classes_of(old) or not self.stretches.keys() >= set(in_use),
            "window": self.window != old.window,
            "methods or audit": any(blocks(self, key) != blocks(old, key) for key in shared),
            "weight_by": self.weight_by != old.weight_by,
            "segment_by": self.segment_by != old.segment_by,
            "max_segments": self.segment_by == old.segment_by and self.slots < old.slots,
        }
        return [what for what, changed in differs.items() if changed]

    def has_classes_of(self, old: "Identity") -> bool:
        return self.index == old.index

    def moved(self, sums: Floats, old: "Identity") -> Floats:
        """Tallies that were laid out under ``old``, as they are now."""
        width = max(
            stretch.start + 1 + sum(stretch.blocks.values()) for stretch in self.stretches.values()
        )
        moved = np.zeros((len(sums), width))
        head = UNANSWERED + 1
        moved[:, :head] = sums[:, :head]
        for key in self.stretches.keys() & old.stretches.keys():
            new = self.stretches[key]
            before = old.stretches[key]
            moved[:, new.start] = sums[:, before.start]
            starts = dict(
                zip(
                    new.blocks,
                    accumulate(new.blocks.values(), initial=new.start + 1),
                    strict=False,
                )
            )
            at = before.start + 1
            for name, size in before.blocks.items():
                size = size or new.blocks.get(name, 0)
                if new.blocks.get(name) == size:
                    moved[:, starts[name] : starts[name] + size] = sums[:, at : at + size]
                at += size
        return moved


def _baseline_setting(plan: Plan, problem: int) -> Any:
    alerts = plan.config.alerts
    baseline = alerts.baseline
    if plan.index.is_multi_label and not isinstance(baseline, str):
        mix = plan.index.chances(plan.given_baseline)[problem].tolist()
        named = dict(zip(plan.index.classes_of(problem), mix, strict=True))
        baseline = "reference" if isnan(mix[0]) else named
    return [baseline, alerts.season, plan.config.timezone] if alerts.season else baseline


def _fitted_primary(plan: Plan, problem: int) -> str:
    primary = plan.main.best_method(problem)
    method = plan.main.methods[problem][primary]
    fitted = plan.model.problems[problem].methods.items()
    return next((key for key, other in fitted if other is method), primary)
