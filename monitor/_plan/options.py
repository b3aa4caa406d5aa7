"""Makes a plan from the keywords of the Python API, or the options of a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor._base.clock import parse_duration
from monitor._base.errors import InputError, SettingError, suggestion
from monitor._config.layers import overlaid
from monitor._config.load import load_config
from monitor._config.mistakes import describe
from monitor._config.stream import AlertsConfig, AuditConfig, StreamConfig, WindowConfig
from monitor._config.values import ALL, Section
from monitor._data.names import spelling
from monitor._model.model import Model
from monitor._plan.making import make_plan
from monitor._plan.plan import Plan

_SECTIONS: dict[str, type[Section]] = {
    "window": WindowConfig,
    "alerts": AlertsConfig,
    "audit": AuditConfig,
}


def plan_from_options(model: Any, options: Mapping[str, Any]) -> Plan:
    """Make a plan. An option is a key of a stream's config, or of one of its sections. With
    ``config`` and ``stream``, the options override that stream's settings."""
    given = {key: value for key, value in options.items() if value is not None}
    path = given.pop("config", None)
    name = given.pop("stream", None)
    model = given.pop("models", model)
    if period := given.pop("period", None):
        given = ({} if path or "size" in given else {"window": "1d"}) | given | {"periods": period}
    if isinstance(given.get("classes"), str):
        given["classes"] = given["classes"].split(",")
    has_classes = model is not None or not isinstance(given.get("classes", {}), Mapping)
    if path is None and (name or not has_classes):
        raise InputError(
            "give --model, or else --config. Without a labelled reference, give --classes in "
            "place of --model."
        )
    chosen_models = (
        {spelling(v): m for v, m in model.items()} if isinstance(model, Mapping) else {"": model}
    )
    fitted = {version: m for version, m in chosen_models.items() if isinstance(m, Model)}
    if model is not None:
        paths = {v: Path("" if v in fitted else m).absolute() for v, m in chosen_models.items()}
        given |= {"model": paths[""]} if "" in paths else {"models": paths}
    review = given.pop("review", None)
    settings = _in_sections(given)
    base = {}
    folder = Path()
    if path:
        fleet = load_config(Path(path), offline=True)
        name = fleet.choose(name)
        written = fleet.written[name]
        folder = written.file.folder
        base = written.settings()
        if model is not None:
            base = {key: value for key, value in base.items() if key not in ("model", "models")}
        if _type_of(settings.get("source")) not in (None, _type_of(base.get("source"))):
            base = {key: value for key, value in base.items() if key != "source"}
        if "tolerance" in settings.get("alerts", {}):  # which the config's catch would override
            base["alerts"] = {k: v for k, v in (base.get("alerts") or {}).items() if k != "catch"}
        if size := settings.get("window", {}).get("size"):  # the config's step may not suit it
            timed = () if parse_duration(str(size)) else ("lateness", "idle_timeout")
            window = base.get("window", {})
            base["window"] = {k: v for k, v in window.items() if k not in ("step", *timed)}
    try:
        context = {"folder": folder, "offline": True}
        merged = overlaid(base, settings)
        if review is not None:  # a number is for each window
            review = (
                review
                if isinstance(review, Mapping)
                else {"budget": review, "per": merged.get("window", {}).get("size", "1d")}
            )
            audit = merged.get("audit")
            merged["audit"] = {**(audit if isinstance(audit, Mapping) else {}), "review": review}
            if review.get("per") is ALL:
                raise InputError(
                    "--review gives labels for each window, so it needs a window of a set size"
                )
        chosen = StreamConfig.model_validate(merged, context=context)
        return make_plan(name or "default", chosen, fitted)
    except ValidationError as error:
        raise as_option_error(error, StreamConfig) from None
    except SettingError as error:
        if path and not settings.get(error.keys[0]):
            raise InputError(written.explain(error.keys, str(error))) from None
        raise InputError(f"{_option(error.keys)}: {error}") from None


def as_option_error(error: ValidationError, section: type[Section]) -> InputError:
    keys, problem = describe(error.errors()[0], section)
    return InputError(f"{_option(keys)}: {problem}" if keys else problem)


def _type_of(source: Any) -> Any:
    return source.get("type") if isinstance(source, Mapping) else source


def _in_sections(options: Mapping[str, Any]) -> dict[str, Any]:
    homes = {key: name for name, section in _SECTIONS.items() for key in section.model_fields}
    homes |= dict.fromkeys(StreamConfig.model_fields, "")
    settings: dict[str, Any] = {}
    for option, value in options.items():
        is_section = option in _SECTIONS and isinstance(value, Mapping)
        key = "size" if option == "window" and not is_section else option
        if key not in homes:
            raise InputError(f"there is no option {option!r}. {suggestion(option, homes)}")
        if key == "classes" and isinstance(value, Mapping):
            settings = overlaid(settings, {"alerts": {key: value}})
            continue
        if key == "classes":
            value = [spelling(name) for name in value]
        elif key == "size" and str(value).lower() == "all":
            value = ALL
        elif key == "audit" and value is True:
            value = {}
        settings = overlaid(settings, {homes[key]: {key: value}} if homes[key] else {key: value})
    return settings


def _option(keys: Sequence[str | int]) -> str:
    key = str(keys[1] if keys[0] in (*_SECTIONS, "source") and keys[1:] else keys[0])
    if key == "url":
        return "the URL"
    if key == "reviewers":
        return ".".join(map(str, keys[1:]))
    return "--" + {
        "size": "window",
        "fields": "field",
        "method": "primary",
        "headers_env": "header_env",
    }.get(key, key).replace("_", "-")
