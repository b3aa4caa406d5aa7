"""What stored tallies were made under, and so whether a stream can go on with them."""

from collections.abc import Collection
from itertools import accumulate
from typing import Any, Self

import msgspec
import numpy as np

from mlquantify.typing import Floats
from monitor._base.state import State
from monitor._engine.framing import Framing
from monitor._engine.plan import Plan
from monitor._engine.tally.layout import UNANSWERED


class Stretch(msgspec.Struct, frozen=True):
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
    stretches: dict[str, Stretch]
    segment_by: tuple[str, ...]
    slots: int
    classes: tuple[str, ...]
    features: tuple[str, ...]
    baseline: Any
    primary: str
    """The method whose bias the primary estimate has."""
    weight_by: str | None = None
    gold_reviewers: tuple[str, ...] = ()
    siblings: tuple[str, ...] = ()
    """All the classes of a stream that has several problems."""

    @classmethod
    def of(cls, plan: Plan, siblings: tuple[str, ...] = ()) -> Self:
        config = plan.config
        window = plan.config.window
        model = plan.model
        primary = plan.ranked[0]
        reviewers = config.audit.reviewers if config.audit else {}
        season = config.alerts.season
        return cls(
            model.fingerprint,
            (window.size.is_time, window.size.amount, window.stride.amount, window.lateness),
            {
                key: Stretch(
                    own.version,
                    at.start,
                    {n: b.stop - b.start for n, b in own.layout.blocks.items()},
                )
                for (key, own), at in zip(plan.versions.items(), plan.row.stretches, strict=True)
            },
            config.segment_by,
            config.max_segments if config.segment_by else 0,
            model.classes,
            model.schema.features,
            [config.alerts.baseline, season, config.timezone] if season else config.alerts.baseline,
            next((k for k, m in model.methods.items() if m is plan.methods[primary]), primary),
            config.weight_by,
            tuple(name for name, own in reviewers.items() if own.gold),
            siblings,
        )

    def changes(self, old: "Identity", in_use: Collection[str]) -> list[str]:
        """The reasons, if any, for which tallies from ``old`` cannot be used. ``in_use`` are the
        models that made them."""
        shared = self.stretches.keys() & old.stretches.keys()

        def blocks(identity: Identity, key: str) -> list[str]:
            """Records are read for the first model's features, so an earlier one may lose PWK."""
            return [
                name
                for name in identity.stretches[key].blocks
                if key == self.model or name not in ("pwk", "features")
            ]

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
        return (self.classes, self.siblings) == (old.classes, old.siblings)

    def reads_records_of(self, old: "Identity") -> bool:
        """Whether the records that wait for labels still mean the same."""
        same = self.has_classes_of(old) and (self.segment_by, self.weight_by) == (
            old.segment_by,
            old.weight_by,
        )
        return same and (self.features == old.features or len(self.features) != len(old.features))

    def moved(self, rows: Floats, old: "Identity") -> Floats:
        """Rows that were laid out under ``old``, as they are now."""
        width = max(own.start + 1 + sum(own.blocks.values()) for own in self.stretches.values())
        found = np.zeros((len(rows), width))
        head = UNANSWERED + 1
        found[:, :head] = rows[:, :head]
        for key in self.stretches.keys() & old.stretches.keys():
            new = self.stretches[key]
            before = old.stretches[key]
            found[:, new.start] = rows[:, before.start]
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
                    found[:, starts[name] : starts[name] + size] = rows[:, at : at + size]
                at += size
        return found


def identities(framing: Framing) -> list[Identity]:
    """Of each problem."""
    siblings = framing.plan.model.classes if len(framing.plans) > 1 else ()
    return [Identity.of(plan, siblings) for plan in framing.plans]
