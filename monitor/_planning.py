"""Makes a stream's plan, from a config or from options, and checks it against the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mlquantify.representations import Posteriors
from mlquantify.solvers import MeanSolver
from monitor._clock import parse_duration
from monitor._config.load import describe, load_config
from monitor._config.root import Config
from monitor._config.stream import NATIVE, AuditConfig, StreamConfig, WindowConfig
from monitor._config.values import ALL, Section
from monitor._decode.decoder import Decoder, Rules
from monitor._decode.formats import FORMATS
from monitor._engine.alerts import AllAlertsConfig, alerts_for
from monitor._engine.plan import Plan
from monitor._errors import InputError, SettingError, suggestion
from monitor._model.methods import RECIPES
from monitor._model.model import Method, Model, load_model

_SECTIONS: dict[str, type[Section]] = {
    "window": WindowConfig,
    "alerts": AllAlertsConfig,
    "audit": AuditConfig,
}
_RENAMED = {"window": "size", "primary": "method", "field": "fields"}


def make_plan(name: str, config: StreamConfig, model: Model | None = None) -> Plan:
    try:
        model = model or load_model(config.model)
    except InputError as error:
        raise SettingError(["model"], str(error)) from None
    if config.format not in (known := [NATIVE, *FORMATS]):
        problem = f"there is no format {config.format!r}. {suggestion(config.format, known)}"
        raise SettingError(["format"], problem)
    plan = Plan(name, config, model, _methods(model, config))
    if (wanted := plan.ranked[0]) not in plan.methods:
        labelled = wanted in RECIPES and RECIPES[wanted].uses_labels
        fix = "Turn on `audit`." if labelled else suggestion(wanted, plan.methods)
        raise SettingError(["alerts", "method"], f"this stream has no method {wanted!r}. {fix}")
    alerts_for(plan, slots=1)
    try:
        decoder_for(plan).reader((), False)
    except InputError as error:
        raise SettingError(["fields"], str(error)) from None
    return plan


def _methods(model: Model, config: StreamConfig) -> dict[str, Method]:
    offered = dict(model.methods)
    for key, recipe in RECIPES.items():
        if fitted := [model.methods[on] for on in recipe.builds_on if on in model.methods]:
            offered[key] = fitted[0]
    chosen = [key for key in offered if RECIPES[key].default]
    labelled = [key for key, recipe in RECIPES.items() if recipe.uses_labels]
    if config.methods is not None:
        chosen = [key for key in map(str.lower, config.methods) if key not in labelled] or ["cc"]
    for key in chosen:
        if key not in RECIPES:
            problem = f"there is no method {key!r}. {suggestion(key, RECIPES)}"
            raise SettingError(["methods"], problem)
        if key not in offered:
            problem = f"the model has no {key}, which needs {RECIPES[key].reads} in the reference"
            raise SettingError(["methods"], problem)
    found = {key: offered[key] for key in RECIPES if key in chosen}
    mean_scores = Method("scores", Posteriors(len(model.classes)), MeanSolver())
    return found | dict.fromkeys(labelled if config.audit else (), mean_scores)


def decoder_for(plan: Plan, **changes: Any) -> Decoder:
    """``changes`` replace some of the rules."""
    config, schema, unread = plan.config, plan.model.schema, list[str]()
    if config.model_version is None:
        unread.append("model_version")
    if "pwk" not in plan.methods:
        schema = replace(schema, features=())
        unread.append("features")
    if not config.audit:
        unread += ["id", "audit_probability"] + ([] if plan.with_truth else ["label"])
    rules = Rules(
        tuple(unread),
        "arrival"
        if plan.is_live
        else "rejected"
        if config.window.size.is_time or config.alerts.season
        else "zero",
        config.window.max_future,
        config.model_version,
        checks_labels=bool(config.audit),
    )
    return Decoder(schema, config, replace(rules, **changes))


def load_plans(path: Path, offline: bool = False) -> tuple[Config, dict[str, Plan]]:
    """The plans of a daemon's streams."""
    config, source = load_config(path, offline)
    plans, problems = {}, []
    for name in config.streams:
        try:
            plans[name] = replace(make_plan(name, config.streams[name]), is_live=True)
        except SettingError as error:
            problems.append(source.explain(["streams", name, *error.keys], str(error)))
    if problems:
        raise InputError("\n".join(problems))
    return config, plans


def plan_from_options(model: Any, options: Mapping[str, Any]) -> Plan:
    """An option is a key of a stream's config, or of one of its sections. With ``config`` and
    ``stream``, the options override that stream's settings."""
    given = {key: value for key, value in options.items() if value is not None}
    path, name = given.pop("config", None), given.pop("stream", None)
    if path is None and (model is None or name or not given.keys() & {"window", "size"}):
        raise InputError("give --model and --window, or --config with an optional --stream")
    fitted = model if isinstance(model, Model) else None
    if model is not None:
        given["model"] = "" if fitted else Path(model).absolute()
    settings, base, folder = _in_sections(given), {}, Path()
    if path:
        whole, source = load_config(Path(path), offline=True)
        name, folder = whole.choose(name), Path(path).absolute().parent
        base = dict(zip(whole.streams, source.data["streams"].values(), strict=True))[name]
        if "tolerance" in settings.get("alerts", {}):  # which the config's catch would override
            base["alerts"] = {k: v for k, v in (base.get("alerts") or {}).items() if k != "catch"}
        if size := settings.get("window", {}).get("size"):  # the config's step may not suit it
            timed = () if parse_duration(str(size)) else ("lateness", "idle_timeout")
            base["window"] = {k: v for k, v in base["window"].items() if k not in ("step", *timed)}
    try:
        context = {"folder": folder, "offline": True}
        chosen = StreamConfig.model_validate(_overlaid(base, settings), context=context)
        return make_plan(name or "default", chosen, fitted)
    except ValidationError as error:
        keys, problem = describe(error.errors()[0], StreamConfig)
        raise InputError(f"{_option(keys or ['model'])}: {problem}") from None
    except SettingError as error:
        if path and not settings.get(error.keys[0]):
            problem = source.explain(["streams", str(name), *error.keys], str(error))
            raise InputError(problem) from None
        raise InputError(f"{_option(error.keys)}: {error}") from None


def _in_sections(options: Mapping[str, Any]) -> dict[str, Any]:
    homes = {key: name for name, section in _SECTIONS.items() for key in section.model_fields}
    homes |= dict.fromkeys(StreamConfig.model_fields, "")
    settings: dict[str, Any] = {}
    for option, value in options.items():
        is_section = option in _SECTIONS and isinstance(value, Mapping)
        if (key := option if is_section else _RENAMED.get(option, option)) not in homes:
            raise InputError(f"there is no option {option!r}. {suggestion(option, homes)}")
        if key == "size" and str(value).lower() == "all":
            value = ALL
        elif key == "audit" and value is True:
            value = {}
        settings = _overlaid(settings, {homes[key]: {key: value}} if homes[key] else {key: value})
    return settings


def _overlaid(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in top.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = {**merged[key], **value} if both else value
    return merged


def _option(keys: Sequence[str | int]) -> str:
    key = str(keys[1] if keys[0] in _SECTIONS and keys[1:] else keys[0])
    return "--" + {own: option for option, own in _RENAMED.items()}.get(key, key).replace("_", "-")
