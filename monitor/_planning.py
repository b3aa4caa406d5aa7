"""Makes a stream's plan, from a config or from options, and checks it against the model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from logging import WARNING
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor._base.clock import parse_duration
from monitor._base.errors import InputError, SettingError, listed, suggestion
from monitor._base.logs import log
from monitor._config.load import describe, load_config
from monitor._config.root import Config
from monitor._config.stream import NATIVE, AuditConfig, StreamConfig, WindowConfig, checked_mix
from monitor._config.values import ALL, Section
from monitor._data.names import positive_class, spelling
from monitor._data.schema import LabelSchema, Schema
from monitor._engine.alerts import AllAlertsConfig, alerts_for
from monitor._engine.estimate.usual_mix import baseline_warning
from monitor._engine.multilabel import framing_of
from monitor._engine.plan import Plan, methods_of, with_models
from monitor._model.methods import RECIPES
from monitor._model.model import Model, MultiLabelModel, load_model
from monitor._read.decoder import Decoder
from monitor._read.fields.notation import Notation
from monitor._read.formats import FORMATS
from monitor._read.multilabel.names import fault_in_names
from monitor._read.settings import ReadSettings

_SECTIONS: dict[str, type[Section]] = {
    "window": WindowConfig,
    "alerts": AllAlertsConfig,
    "audit": AuditConfig,
}
_RENAMED = {"window": "size", "primary": "method", "field": "fields"}


def make_plan(name: str, config: StreamConfig, fitted: Mapping[str, Model] | None = None) -> Plan:
    """``fitted`` has the models that need no loading, by version."""
    paths = config.models or {"": config.model or Path()}
    models = dict(fitted or {})
    if not (config.model or config.models):
        models = {"": _blank(config)}
    for version, path in paths.items():
        keys = ["models", version] if config.models else ["model"]
        try:
            models[version] = models.get(version) or load_model(path)
        except InputError as error:
            raise SettingError(keys, str(error)) from None
        if (classes := models[version].classes) != (first := models[next(iter(paths))].classes):
            problem = (
                f"its classes are {listed(classes)}, and the first model's {listed(first)}. They "
                "must be the same, in the same order: fit it with --classes."
            )
            raise SettingError(keys, problem)
    (version, model), *others = ((version, models[version]) for version in paths)
    _check_classes(config, model)
    config = _with_whole_baseline(config, model)
    if config.format not in (known := [NATIVE, *FORMATS]):
        problem = f"there is no format {config.format!r}. {suggestion(config.format, known)}"
        raise SettingError(["format"], problem)
    plan = with_models(
        Plan(name, config, model, methods_of(model, config), version=version), others
    )
    if bool(model.weight_by) != bool(config.weight_by):
        message = (
            f"only one of the stream {name!r} and its model has a weight_by. Fit the model "
            f"with the "
            "stream's own. Until then the estimates may be off, and the reference's mix is "
            "no baseline."
        )
        log(WARNING, "weight_by", message)
    if (wanted := plan.ranked[0]) not in plan.methods:
        labelled = wanted in RECIPES and RECIPES[wanted].uses_labels
        fix = "Turn on `audit`." if labelled else suggestion(wanted, plan.methods)
        raise SettingError(["alerts", "method"], f"this stream has no method {wanted!r}. {fix}")
    exported = config.segment_metrics
    unknown = {
        "methods": [key for key in exported.methods or () if key.lower() not in plan.methods],
        "classes": [name for name in exported.classes or () if model.schema.index[name] < 0],
    }
    for key, names in unknown.items():
        if names:
            raise SettingError(["segment_metrics", key], f"this stream has no {listed(names)}")
    for part in framing_of(plan).plans:
        alerts_for(part, slots=1)
        for own in part.versions.values():
            if warning := baseline_warning(own):
                log(WARNING, "mix", warning)
    try:
        decoder_for(plan).reader((), False)
    except InputError as error:
        raise SettingError(["fields"], str(error)) from None
    return plan


def _blank(config: StreamConfig) -> Model:
    if not config.multi_label:
        return Model.blank(config.classes, _positive(config), config.weight_by)
    if problem := fault_in_names(config.classes):
        raise SettingError(["classes"], problem)
    return MultiLabelModel.without_reference(config.classes, config.weight_by)


def _with_whole_baseline(config: StreamConfig, model: Model) -> StreamConfig:
    """The shares of classes that exclude each other must sum to 1."""
    if isinstance(config.alerts.baseline, str) or isinstance(model, MultiLabelModel):
        return config
    try:
        baseline = checked_mix(config.alerts.baseline)
    except ValueError as error:
        raise SettingError(["alerts", "baseline"], str(error)) from None
    return config.model_copy(
        update={"alerts": config.alerts.model_copy(update={"baseline": baseline})}
    )


def _positive(config: StreamConfig) -> str | None:
    try:
        return positive_class(config.classes, config.positive)
    except InputError as error:
        raise SettingError(["positive"], str(error)) from None


def _check_classes(config: StreamConfig, model: Model) -> None:
    """They may stay in a config once it has a model."""
    if config.multi_label and not isinstance(model, MultiLabelModel):
        raise SettingError(["multi_label"], "the model is not; fit it with --multi-label")
    if config.classes and config.classes != model.schema.scored:
        problem = (
            f"the model's classes are {listed(model.schema.scored)}; list those, in that order"
        )
        raise SettingError(["classes"], f"{problem}, or leave this out")
    positive = model.schema.positive
    if config.positive and (
        not positive or model.schema.index[config.positive] != model.classes.index(positive)
    ):
        problem = "the model has another; fit it with --positive, or leave this out"
        raise SettingError(["positive"], problem)


def decoder_for(plan: Plan, **changes: Any) -> Decoder:
    """Makes the decoder of a stream. ``changes`` replace some of its ``ReadSettings``."""
    config = plan.config
    audit = config.audit or AuditConfig()
    configured = list(plan.versions.values())[: len(config.models) or 1]
    schemas = {x.version: _as_configured(x.model.schema, config) for x in configured}
    schema = replace(
        schemas[plan.version],
        aliases=tuple(pair for x in schemas.values() for pair in x.aliases),
        uses_proba=any(x.uses_proba for x in schemas.values()),
        features=schemas[plan.version].features if "pwk" in plan.methods else (),
    )
    is_read = {
        "model_version": config.model_version is not None or config.models or schema.version,
        "features": "pwk" in plan.methods,
        "id": config.audit or config.unique_ids,
        "label": config.audit or plan.with_truth,
        "audit_probability": config.audit or plan.with_truth,
        "reviewer": audit.reviewers,
        "skipped": False,
        "retract": False,
    }
    doubts_scores = schema.scores == "probability" and not (config.scores or config.models)
    settings = ReadSettings(
        fields=config.fields,
        segment_by=config.segment_by,
        weight_by=config.weight_by,
        carry=audit.carry,
        unread=tuple(field for field in is_read if not is_read[field]),
        notation=Notation.given(config.decimal, config.thousands),
        time_format=config.time_format,
        needs_times=config.needs_times,
        undated="rejected" if config.needs_times else "zero",
        max_future=None if plan.is_job else config.window.max_future,  # a job holds such rows
        model_version=config.model_version,
        versions=schemas if config.models else {},
        recall=_recall(plan.model) if doubts_scores else None,
        checks_labels=bool(config.audit),
        missing_label=config.missing_label,
        reviewers=tuple(audit.reviewers),
        label_fields=audit.fields,
        label_answer=audit.answer,
    )
    if plan.is_live and not plan.is_job:
        settings = replace(settings, undated="arrival")
    return Decoder(schema, config, replace(settings, **changes))


def _as_configured(schema: Schema, config: StreamConfig) -> Schema:
    if isinstance(schema, LabelSchema) and config.missing_score:
        schema = replace(schema, missing_score=config.missing_score)
    return replace(
        schema, scores=config.scores or schema.scores, answer=config.answer or schema.answer
    )


def _recall(model: Model) -> float:
    """The recall of the positive class at a score of a half; 1 where the model does not say."""
    threshold = model.rule and model.rule.threshold
    counts = model.methods.get("gacc")
    if not (threshold and threshold[0] <= 0.5 <= threshold[1] and counts and model.schema.positive):
        return 1.0
    solver: Any = counts.solver
    rates = solver.moments.means[:, model.classes.index(model.schema.positive)]
    return min(float(rates.max()) + 0.05, 1)


def load_plans(path: Path, offline: bool = False) -> tuple[Config, dict[str, Plan]]:
    """The plans of a daemon's streams."""
    config, source = load_config(path, offline)
    plans = {}
    problems = []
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
    path = given.pop("config", None)
    name = given.pop("stream", None)
    model = given.pop("models", model)
    if period := given.pop("period", None):
        given = ({} if path or "size" in given else {"window": "1d"}) | given | {"periods": period}
    if isinstance(given.get("classes"), str):
        given["classes"] = given["classes"].split(",")
    has_classes = model is not None or not isinstance(given.get("classes", {}), Mapping)
    if path is None and (name or not (has_classes and given.keys() & {"window", "size"})):
        raise InputError(
            "give --model and --window, or --config with an optional --stream. Without a labelled "
            "reference, give --classes in place of --model."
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
        whole, source = load_config(Path(path), offline=True)
        name = whole.choose(name)
        folder = Path(path).absolute().parent
        base = dict(zip(whole.streams, source.data["streams"].values(), strict=True))[name]
        if model is not None:
            base = {key: value for key, value in base.items() if key not in ("model", "models")}
        if "tolerance" in settings.get("alerts", {}):  # which the config's catch would override
            base["alerts"] = {k: v for k, v in (base.get("alerts") or {}).items() if k != "catch"}
        if size := settings.get("window", {}).get("size"):  # the config's step may not suit it
            timed = () if parse_duration(str(size)) else ("lateness", "idle_timeout")
            base["window"] = {k: v for k, v in base["window"].items() if k not in ("step", *timed)}
    try:
        context = {"folder": folder, "offline": True}
        merged = _overlaid(base, settings)
        if review is not None:  # a number is for each window
            review = (
                review
                if isinstance(review, Mapping)
                else {"budget": review, "per": merged["window"].get("size")}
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
        if key == "classes" and isinstance(value, Mapping):
            settings = _overlaid(settings, {"alerts": {key: value}})
            continue
        if key == "classes":
            value = [spelling(name) for name in value]
        elif key == "size" and str(value).lower() == "all":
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
    if key == "reviewers":
        return ".".join(map(str, keys[1:]))
    return "--" + {own: option for option, own in _RENAMED.items()}.get(key, key).replace("_", "-")
