"""A stream's settings together with its model, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mlquantify._linear import MeanSolver
from mlquantify._representations import OneHot, Posteriors
from monitor._alerts.baseline import Baselines
from monitor._alerts.tolerances import Tolerances
from monitor._config.load import load_config
from monitor._config.root import Config
from monitor._config.stream import StreamConfig
from monitor._decode.assemble import Assembler, Rules
from monitor._decode.columns import choose
from monitor._engine.layout import TRUTH, Layout
from monitor._errors import InputError, SettingError, suggestion
from monitor._formats import NATIVE
from monitor._formats.translate import Translator
from monitor._model import file
from monitor._model.methods import AUDITED, PREFERENCE, RECIPES
from monitor._model.model import Method, Model, SegmentReference
from monitor._records.batch import SegmentKey
from monitor._records.classes import folded


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    config: StreamConfig
    model: Model
    methods: Mapping[str, Method]
    with_truth: bool = False
    """Whether every label is also tallied as it is, for a report to compare with."""

    @cached_property
    def layout(self) -> Layout:
        read = {method.reads for method in self.methods.values()} | {"pred", "proba"}
        signals = {reads: s for reads, s in self.model.signals.items() if reads in read}
        k, extra = len(self.model.classes), {}
        if self.config.audit:
            extra[AUDITED] = Method("scores", Posteriors(k), MeanSolver())
        if self.with_truth:
            extra[TRUTH] = Method("label", OneHot(k), MeanSolver())
        return Layout({**self.methods, **signals, **extra})

    @cached_property
    def ranked(self) -> list[str]:
        """The methods that may be primary, best first."""
        chosen = self.config.alerts.method
        return [chosen.lower()] if chosen else [key for key in PREFERENCE if key in self.methods]

    @property
    def label_free(self) -> str:
        """The method that ``change`` alerts name, since they read the scores alone."""
        return next(key for key in (*self.ranked, *PREFERENCE) if key in self.methods)

    def named(self, segment: SegmentKey) -> dict[str, str]:
        return dict(zip(self.config.segment_by, segment, strict=False))

    def reference_of(self, segment: SegmentKey) -> SegmentReference | None:
        """A segment's own reference. The stream may have more segment fields than the model."""
        places = self._model_fields
        return self.model.segments.get(tuple(segment[i] for i in places)) if segment else None

    @cached_property
    def _model_fields(self) -> list[int]:
        own, wanted = ([folded(f) for f in x.segment_by] for x in (self.config, self.model))
        return [own.index(field) for field in wanted] if set(wanted) <= set(own) else []

    @property
    def rules(self) -> Rules:
        config = self.config
        future, version = config.window.max_future, config.model_version
        return Rules(config.times, False, future, version, checks_labels=bool(config.audit))

    def assembler(
        self,
        keys: Sequence[str] = (),
        is_table: bool = False,
        rules: Rules | None = None,
    ) -> Assembler:
        """For a table with this header, or for JSON that has been seen to have these keys."""
        schema, unread = self.model.schema, ["model_version"] * (self.config.model_version is None)
        if "pwk" not in self.methods:
            schema = replace(schema, features=())
            unread.append("features")
        if not self.config.audit:
            unread += ["id", "audit_probability", *["label"] * (not self.with_truth)]
        columns = choose(
            keys,
            self.config.fields,
            self.config.segment_by,
            complete=is_table,
            schema=schema,
            unread=unread,
        )
        return Assembler(schema, columns, rules or self.rules)

    def translator(self, name: str) -> Translator | None:
        if name == NATIVE:
            return None
        return Translator(name, self.model.schema, self.config.fields, self.assembler().columns)


def make_plan(name: str, config: StreamConfig, model: Model | None = None) -> Plan:
    try:
        model = model or file.load(config.model)
    except InputError as error:
        raise SettingError(["model"], str(error)) from None
    plan = Plan(name, config, model, _methods(model, config.methods))
    available = [*plan.methods, *[AUDITED] * bool(config.audit)]
    if plan.ranked[0] not in available:
        wanted = plan.ranked[0]
        fix = "Turn on `audit`." if wanted == AUDITED else suggestion(wanted, available)
        raise SettingError(["alerts", "method"], f"this stream has no method {wanted!r}. {fix}")
    Tolerances(model.schema, config.alerts)
    Baselines(model, config.alerts, 1, 1)
    try:
        plan.assembler()
    except InputError as error:
        raise SettingError(["fields"], str(error)) from None
    return plan


def load_plans(path: Path, offline: bool = False) -> tuple[Config, dict[str, Plan]]:
    config, source = load_config(path, offline)
    plans, problems = {}, []
    for name in config.streams:
        try:
            plans[name] = make_plan(name, config.streams[name])
        except SettingError as error:
            problems.append(source.explain(["streams", name, *error.keys], str(error)))
    if problems:
        raise InputError("\n".join(problems))
    return config, plans


def _methods(model: Model, chosen: Sequence[str] | None) -> dict[str, Method]:
    if chosen is None:
        return {key: method for key, method in model.methods.items() if RECIPES[key].default}
    chosen = [key for key in chosen if key.lower() != AUDITED] or ["cc"]  # `audit` brings it
    for key in map(str.lower, chosen):
        if key not in RECIPES:
            raise SettingError(
                ["methods"], f"there is no method {key!r}. {suggestion(key, RECIPES)}"
            )
        if key not in model.methods:
            problem = f"the model has no {key}, which needs {RECIPES[key].reads} in the reference"
            raise SettingError(["methods"], problem)
    return {key: model.methods[key] for key in RECIPES if key in map(str.lower, chosen)}
