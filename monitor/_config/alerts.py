"""A stream's ``alerts`` settings."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from monitor._config.values import Duration, Name, Section, Size
from monitor._records.classes import spelling
from monitor._records.clock import MINUTE

Kind = Literal["shift", "change", "misfit"]
Direction = Literal["both", "up", "down", "none"]


@dataclass(frozen=True)
class Tolerance:
    amount: float
    is_factor: bool = False

    def __str__(self) -> str:
        return f"{self.amount:g}x" if self.is_factor else f"{100 * self.amount:g} points"


def _tolerance(value: Any) -> Tolerance:
    found = re.fullmatch(r"(\d*\.?\d+(?:e-?\d+)?)\s*(x?)", str(value).strip())
    if found and (float(found[1]) > 1 if found[2] else 0 < float(found[1]) < 1):
        return Tolerance(float(found[1]), bool(found[2]))
    raise ValueError(
        f"{value!r} is not a tolerance; give a share between 0 and 1, as 0.05 for five points, "
        "or a factor above 1, as 2x for doubled or halved"
    )


def _baseline(value: Any) -> str | dict[str, float]:
    if value in ("reference", "learn"):
        return str(value)
    if not isinstance(value, dict):
        raise ValueError("it must be reference, learn, or a mix such as {ham: 0.9, spam: 0.1}")
    if not all(isinstance(share, int | float) and 0 <= share <= 1 for share in value.values()):
        raise ValueError("each share must be a number from 0 to 1")
    if abs((total := sum(value.values())) - 1) > 0.011:
        raise ValueError(f"the shares sum to {total:g}, not 1")
    return {spelling(name): share / total for name, share in value.items()}


ToleranceValue = Annotated[Tolerance, PlainValidator(_tolerance)]


class ClassAlerts(Section):
    tolerance: ToleranceValue | None = None
    direction: Direction | None = None


class AlertsConfig(Section):
    kinds: tuple[Kind, ...] = ("shift", "change", "misfit")
    method: str | None = None
    tolerance: ToleranceValue = Tolerance(0.05)
    direction: Direction = "both"
    classes: dict[Name, ClassAlerts] = Field(default={})
    baseline: Annotated[str | dict[str, float], PlainValidator(_baseline)] = "reference"
    learn_windows: int = Field(3, ge=1, le=10_000)
    false_alarm_every: Size | None = None
    detector: Literal["shiryaev_roberts", "adwin", "page_hinkley"] = "shiryaev_roberts"
    change_hold: Duration = 2 * MINUTE
    misfit_floor: float = Field(0.2, gt=0)
