"""What stored tallies were made under, and so whether a stream can go on with them."""

from typing import Any, Self

from monitor._engine.plan import Plan
from monitor._state import State


class Identity(State):
    stepwise = True
    model: str
    window: tuple[bool, int, int, int]
    """Whether it is in time, its size, its step and its lateness."""
    layout: tuple[str, ...]
    segment_by: tuple[str, ...]
    slots: int
    classes: tuple[str, ...]
    features: tuple[str, ...]
    baseline: Any
    primary: str
    """The method whose bias the primary estimate has."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        config, window, model = plan.config, plan.config.window, plan.model
        primary, season = plan.ranked[0], config.alerts.season
        return cls(
            model.fingerprint,
            (window.size.is_time, window.size.amount, window.stride.amount, window.lateness),
            tuple(plan.layout.blocks),
            config.segment_by,
            config.max_segments if config.segment_by else 0,
            model.classes,
            model.schema.features,
            [config.alerts.baseline, season, config.timezone] if season else config.alerts.baseline,
            next((k for k, m in model.methods.items() if m is plan.methods[primary]), primary),
        )

    def changes(self, old: "Identity") -> list[str]:
        """The reasons, if any, for which tallies from ``old`` cannot be used."""
        differs = {
            "model": self.model != old.model,
            "window": self.window != old.window,
            "methods or audit": self.model == old.model and self.layout != old.layout,
            "segment_by": self.segment_by != old.segment_by,
            "max_segments": self.segment_by == old.segment_by and self.slots < old.slots,
        }
        return [what for what, changed in differs.items() if changed]

    def reads_records_of(self, old: "Identity") -> bool:
        """Whether the records that wait for labels still mean the same."""
        same = ("classes", "features", "segment_by")
        return all(getattr(self, name) == getattr(old, name) for name in same)
