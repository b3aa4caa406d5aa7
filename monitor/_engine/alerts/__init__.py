"""The kinds of alert. A new one is one file, and one entry in ``KINDS``."""

from typing import Any, Literal

from pydantic import ValidationError, create_model

from monitor._base.errors import SettingError
from monitor._config.load import describe
from monitor._config.stream import AlertsConfig
from monitor._config.values import Section
from monitor._engine.alerts.anomaly import Anomaly
from monitor._engine.alerts.base import Alerts, Kind
from monitor._engine.alerts.change import Change
from monitor._engine.alerts.misfit import Misfit
from monitor._engine.alerts.shift import Shift
from monitor._engine.plan import Plan

KINDS: tuple[type[Kind], ...] = (Change, Shift, Misfit, Anomaly)

_names = tuple(kind.name for kind in KINDS)
_sections: list[type[Section]] = [AlertsConfig, *(kind.Settings for kind in KINDS)]
_keys: dict[str, Any] = {
    key: (field.annotation, field)
    for section in _sections
    for key, field in section.model_fields.items()
}
_keys["kinds"] = (tuple[Literal[_names], ...], _names)  # type: ignore[valid-type]
AllAlertsConfig = create_model("AllAlertsConfig", __base__=Section, **_keys)
"""The whole ``alerts`` section: the shared keys, and each kind's own."""


def alert_settings(shared: AlertsConfig) -> Any:
    own = (shared.model_extra or {}) | ({} if shared.kinds is None else {"kinds": shared.kinds})
    try:
        checked = AllAlertsConfig.model_validate(own)
    except ValidationError as error:
        keys, problem = describe(error.errors()[0], AllAlertsConfig)
        raise SettingError(["alerts", *map(str, keys)], problem) from None
    return checked.model_copy(update={k: v for k, v in vars(shared).items() if k != "kinds"})


def alerts_for(plan: Plan, slots: int) -> Alerts:
    return Alerts(plan, alert_settings(plan.config.alerts), KINDS, slots)
