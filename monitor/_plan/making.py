"""Makes a stream's plan from its config, and checks that against the models."""

from collections.abc import Mapping
from logging import WARNING
from pathlib import Path

from monitor._base.errors import InputError, SettingError, listed, suggestion
from monitor._base.logs import log
from monitor._config.fleet import Fleet
from monitor._config.load import load_config
from monitor._config.stream import NATIVE, StreamConfig, checked_mix
from monitor._data.names import positive_class
from monitor._model.methods import RECIPES
from monitor._model.model import Model, MultiLabelModel, load_model
from monitor._plan.decoding import decoder_for
from monitor._plan.plan import Plan, offered_methods
from monitor._plan.usual_mix import baseline_warnings
from monitor._read.formats import FORMATS
from monitor._read.multilabel.names import fault_in_names


def make_plan(name: str, config: StreamConfig, fitted: Mapping[str, Model] | None = None) -> Plan:
    """Load a stream's models, but for those that are ``fitted``, and check its settings."""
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
    model = models[next(iter(paths))]
    _check_classes(config, model)
    config = _with_whole_baseline(config, model)
    if config.format not in (known := [NATIVE, *FORMATS]):
        problem = f"there is no format {config.format!r}. {suggestion(config.format, known)}"
        raise SettingError(["format"], problem)
    _check_methods(config, model)
    plan = Plan.of(name, config, [(version, models[version]) for version in paths])
    if bool(model.weight_by) != bool(config.weight_by):
        message = (
            f"only one of the stream {name!r} and its model has a weight_by. Fit the model "
            f"with the "
            "stream's own. Until then the estimates may be off, and the reference's mix is "
            "no baseline."
        )
        log(WARNING, "weight_by", message)
    if (wanted := plan.main.ranked[0]) not in plan.methods:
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
    plan.class_alerts  # noqa: B018, since it refuses a class that the model lacks
    for warning in baseline_warnings(plan):
        log(WARNING, "mix", warning)
    try:
        decoder_for(plan).reader((), False)
    except InputError as error:
        raise SettingError(["fields"], str(error)) from None
    return plan


def _check_methods(config: StreamConfig, model: Model) -> None:
    offered = offered_methods(model)
    for key in map(str.lower, config.methods or ()):
        if key not in RECIPES:
            problem = f"there is no method {key!r}. {suggestion(key, RECIPES)}"
            raise SettingError(["methods"], problem)
        if key not in offered and not RECIPES[key].uses_labels:
            problem = f"the model has no {key}, which needs {RECIPES[key].reads} in the reference"
            raise SettingError(["methods"], problem)


def _blank(config: StreamConfig) -> Model:
    if not config.multi_label:
        return Model.blank(config.classes, _positive(config), config.weight_by)
    if problem := fault_in_names(config.classes):
        raise SettingError(["classes"], problem)
    return MultiLabelModel.without_reference(config.classes, config.weight_by)


def _with_whole_baseline(config: StreamConfig, model: Model) -> StreamConfig:
    """Check that the shares of classes which exclude each other sum to 1."""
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


def check_keeps_buckets(running: Plan, new: Plan) -> None:
    """Refuse a model that could not read the histogram which a stream is reading."""
    source = new.config.source
    if source.type != "prometheus" or source != running.config.source:
        return
    bounds = running.model.schema.bounds
    if bounds and not all(version.model.schema.bounds for version in new.configured):
        listing = ",".join(f"{x:.12g}" for x in bounds)
        raise InputError(
            f"{new.name} reads a histogram, and its new model has no buckets. Fit it again with "
            f"--buckets {listing}"
        )


def _check_classes(config: StreamConfig, model: Model) -> None:
    """Check the config's classes, which may stay in it once it has a model."""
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


def load_plans(path: Path, offline: bool = False) -> tuple[Fleet, dict[str, Plan]]:
    """The plans of a daemon's streams. Included ones that can have none are set aside."""
    fleet = load_config(path, offline)
    plans = {}
    problems = {}
    for name in fleet.streams:
        try:
            plans[name] = plan_of(fleet, name)
        except InputError as error:
            problems[name] = str(error)
    return fleet.without(problems), plans


def plan_of(fleet: Fleet, name: str) -> Plan:
    """One stream's plan. A mistake is told with its place in the config."""
    try:
        return make_plan(name, fleet.streams[name])
    except SettingError as error:
        raise InputError(fleet.written[name].explain(error.keys, str(error))) from None
