"""A stream's settings together with its models."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import numpy as np

from mlquantify.representations import Posteriors
from mlquantify.solvers import MeanSolver
from mlquantify.typing import Floats
from monitor._base.errors import SettingError, listed, suggestion
from monitor._config.stream import StreamConfig
from monitor._data.batch import SegmentKey
from monitor._data.names import folded
from monitor._data.schema import Schema
from monitor._engine.tally.layout import Layout, Row
from monitor._model.methods import AUDITED, BLEND, PREFERENCE, RECIPES
from monitor._model.model import SURENESS, Method, Model, SegmentReference, Signal

TRUTH = "truth"


class Version(NamedTuple):
    """One of a stream's models."""

    name: str
    model: Model
    methods: Mapping[str, Method]


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    config: StreamConfig
    model: Model
    methods: Mapping[str, Method]
    is_live: bool = False
    """Whether records arrive as they happen. Then the wall clock counts, and history is kept."""
    is_job: bool = False
    """Whether a live stream is fed by ``update``: long after the event, and in order of time."""
    with_truth: bool = False
    """Whether every label is also tallied as it is, for a report to compare with."""
    sampling: tuple[float, int] | None = None
    """In a replay: the fraction of the labels that it uses, and the seed that draws them."""
    label_delay: int = 0
    """The windows for which a replay holds each label back."""
    version: str = ""
    others: tuple[Version, ...] = ()
    """Its other models: first those of the config, then earlier ones that still have panes."""
    stored_keys: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The key under which each model and version has tallies, where versions share a model."""
    siblings: int = 1
    """How many problems its stream has. They share one budget of false alarms."""

    @cached_property
    def versions(self) -> dict[str, "Plan"]:
        """A plan for each model, under its fingerprint. This one's comes first."""
        others = (
            replace(self, version=name, model=model, methods=methods, others=())
            for name, model, methods in self.others
        )
        found: dict[str, Plan] = {}
        for plan in (self, *others):
            fingerprint = plan.model.fingerprint
            key = self.stored_keys.get((fingerprint, plan.version))
            if key is None or key in found:
                is_taken = fingerprint in found or fingerprint in self.stored_keys.values()
                key = f"{fingerprint}-{plan.version}" if is_taken else fingerprint
            found[key] = plan
        return found

    @cached_property
    def row(self) -> Row:
        return Row([plan.layout for plan in self.versions.values()])

    @cached_property
    def layout(self) -> Layout:
        read = {method.reads for method in self.methods.values()} | {"pred", "proba"}
        blocks: dict[str, Method | Signal] = {k: self.methods[k] for k in self.label_free}
        blocks |= {reads: s for reads, s in self.model.signals.items() if reads in read}
        blocks |= self.methods
        if "proba" in self.model.signals:
            blocks["sureness"] = SURENESS
        if self.with_truth:
            blocks[TRUTH] = mean_scores(self.model)
        return Layout(blocks, len(self.model.classes) if self.config.weight_by else 0)

    @cached_property
    def ranked(self) -> list[str]:
        """The methods that may be primary, best first."""
        chosen = self.config.alerts.method
        if chosen:
            return [chosen.lower()]
        labelled = [BLEND, AUDITED] if self.config.methods is None else []
        return [key for key in dict.fromkeys([*labelled, *PREFERENCE]) if key in self.methods]

    @cached_property
    def ranked_without_labels(self) -> list[str]:
        return [key for key in dict.fromkeys([*self.ranked, *PREFERENCE]) if key in self.label_free]

    @cached_property
    def label_free(self) -> list[str]:
        return [key for key in self.methods if not RECIPES[key].uses_labels]

    @property
    def slots(self) -> int:
        """One for the whole stream, and with segments, one for each and one for the rest."""
        return self.config.max_segments + 2 if self.config.segment_by else 1

    @cached_property
    def exported(self) -> tuple[list[str], list[int]]:
        """The methods, and the positions of the classes, that segments have metrics for."""
        chosen = self.config.segment_metrics
        index = self.model.schema.index
        wanted = self.methods if chosen.methods is None else list(map(str.lower, chosen.methods))
        names = self.model.classes if chosen.classes is None else chosen.classes
        return [key for key in self.methods if key in wanted], sorted(
            {index[name] for name in names}
        )

    def named(self, segment: SegmentKey) -> dict[str, str]:
        return dict(zip(self.config.segment_by, segment, strict=False))

    @cached_property
    def given_baseline(self) -> Floats | None:
        """``alerts.baseline``, where it is spelt out."""
        given = self.config.alerts.baseline
        return None if isinstance(given, str) else self.mix_of(given)

    def mix_of(self, shares: Mapping[str, float]) -> Floats:
        mix = np.zeros(len(self.model.classes))
        mix[class_positions(self.model.schema, shares, "baseline")] = list(shares.values())
        return mix

    def usual_mix(self, reference: SegmentReference) -> Floats:
        """That of ordinary traffic. A model file from before ``fit --mix`` could not be told it,
        so there a baseline that is spelt out stands in."""
        stands_in = reference is self.model.pooled and not self.model.knows_its_mix
        if stands_in and self.given_baseline is not None:
            return self.given_baseline
        return reference.known_mix.shares

    def reference_of(self, segment: SegmentKey) -> SegmentReference | None:
        """A segment's own reference. The stream may have more segment fields than the model."""
        return self.model.segments.get(self._in_model(segment)) if segment else None

    def is_unlike_the_whole(self, segment: SegmentKey) -> bool:
        return bool(segment) and self._in_model(segment) in self._unlike_the_whole

    @cached_property
    def _unlike_the_whole(self) -> frozenset[SegmentKey]:
        return frozenset(self.model.unlike_the_whole)

    def _in_model(self, segment: SegmentKey) -> SegmentKey:
        return tuple(segment[i] for i in self._model_fields)

    @cached_property
    def _model_fields(self) -> list[int]:
        own, wanted = ([folded(f) for f in x.segment_by] for x in (self.config, self.model))
        return [own.index(field) for field in wanted] if set(wanted) <= set(own) else []


def class_positions(schema: Schema, names: Iterable[str], setting: str) -> list[int]:
    for name in names:
        if schema.index[name] < 0:
            problem = f"the model has no class {name!r}, only {listed(schema.classes)}"
            raise SettingError(["alerts", setting, name], problem)
    return [schema.index[name] for name in names]


def with_models(plan: Plan, models: Iterable[tuple[str, Model]]) -> Plan:
    """Further models run whichever of the stream's methods they have."""

    def version(name: str, model: Model) -> Version:
        if model.schema.features != plan.model.schema.features:  # records are read for the first
            return Version(name, model, methods_of(model, plan.config, without={"pwk"}))
        return Version(name, model, methods_of(model, plan.config, without=()))

    return replace(plan, others=(*plan.others, *starmap(version, models)))


def methods_of(
    model: Model, config: StreamConfig, without: Container[str] | None = None
) -> dict[str, Method]:
    """Unless it is told what to go ``without``, a method that the model lacks is an error."""
    offered = {key: method for key, method in model.methods.items() if key not in (without or ())}
    for key, recipe in RECIPES.items():
        if fitted := [model.methods[on] for on in recipe.builds_on if on in model.methods]:
            offered[key] = fitted[0]
    chosen = [key for key in offered if RECIPES[key].default]
    labelled = [key for key, recipe in RECIPES.items() if recipe.uses_labels]
    if config.methods is not None:
        chosen = [key for key in map(str.lower, config.methods) if key not in labelled] or ["cc"]
    if without is not None:
        chosen = [key for key in chosen if key in offered] or [
            next(iter(offered := dict(model.methods)))
        ]
    for key in chosen:
        if key not in RECIPES:
            problem = f"there is no method {key!r}. {suggestion(key, RECIPES)}"
            raise SettingError(["methods"], problem)
        if key not in offered:
            problem = f"the model has no {key}, which needs {RECIPES[key].reads} in the reference"
            raise SettingError(["methods"], problem)
    found = {key: offered[key] for key in RECIPES if key in chosen}
    return found | dict.fromkeys(labelled if config.audit else (), mean_scores(model))


def mean_scores(model: Model) -> Method:
    return Method("scores", Posteriors(len(model.classes)), MeanSolver())
