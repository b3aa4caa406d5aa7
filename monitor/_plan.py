"""A stream's settings together with its model, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from monitor._alerts.baseline import Baselines
from monitor._alerts.tolerances import Tolerances
from monitor._config.load import load_config
from monitor._config.root import Config
from monitor._config.stream import StreamConfig
from monitor._decode.assemble import Assembler, Rules
from monitor._decode.columns import choose
from monitor._engine.layout import Layout
from monitor._errors import InputError, SettingError, suggestion
from monitor._model import file
from monitor._model.methods import RECIPES
from monitor._model.model import Method, Model


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    config: StreamConfig
    model: Model
    methods: Mapping[str, Method]

    @cached_property
    def layout(self) -> Layout:
        read = {method.reads for method in self.methods.values()} | {"pred", "proba"}
        signals = {reads: s for reads, s in self.model.signals.items() if reads in read}
        return Layout({**self.methods, **signals})

    @property
    def rules(self) -> Rules:
        return Rules(self.config.times, False, self.config.window.max_future)

    def assembler(
        self,
        keys: Sequence[str] = (),
        is_table: bool = False,
        rules: Rules | None = None,
        labels: bool = False,
    ) -> Assembler:
        """For a table with this header, or for JSON that has been seen to have these keys."""
        schema, unread = self.model.schema, ["id", "audit_probability", "model_version"]
        if "pwk" not in self.methods:
            schema = replace(schema, features=())
            unread.append("features")
        unread += [] if labels else ["label"]
        columns = choose(
            keys,
            self.config.fields,
            self.config.segment_by,
            complete=is_table,
            schema=schema,
            unread=unread,
        )
        return Assembler(schema, columns, rules or self.rules)


def make_plan(name: str, config: StreamConfig, model: Model | None = None) -> Plan:
    try:
        model = model or file.load(config.model)
    except InputError as error:
        raise SettingError(["model"], str(error)) from None
    plan = Plan(name, config, model, _methods(model, config.methods))
    Tolerances(model.schema, config.alerts)
    Baselines(model, config.alerts, 1, 1)
    try:
        plan.assembler()
    except InputError as error:
        raise SettingError(["fields"], str(error)) from None
    return plan


def load_plans(path: Path) -> tuple[Config, dict[str, Plan]]:
    config, source = load_config(path)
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
    for key in map(str.lower, chosen):
        if key not in RECIPES:
            raise SettingError(
                ["methods"], f"there is no method {key!r}. {suggestion(key, RECIPES)}"
            )
        if key not in model.methods:
            problem = f"the model has no {key}, which needs {RECIPES[key].reads} in the reference"
            raise SettingError(["methods"], problem)
    return {key: model.methods[key] for key in RECIPES if key in map(str.lower, chosen)}
