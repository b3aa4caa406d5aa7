"""A stream's settings together with its models. It is the same whichever job runs it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Self

import numpy as np

from mlquantify.representations import Posteriors
from mlquantify.solvers import MeanSolver
from mlquantify.typing import Bools, Floats, Ints
from monitor._base.errors import SettingError, listed
from monitor._config.stream import ClassAlerts, StreamConfig
from monitor._data.basis import Basis
from monitor._data.batch import SegmentKey
from monitor._data.names import folded
from monitor._data.rows import RowIndex
from monitor._model.methods import AUDITED, BLEND, PREFERENCE, RECIPES
from monitor._model.model import SURENESS, Method, Model, MultiLabelModel, SegmentReference
from monitor._plan.layout import Layout, Stretch, Tallied

SURENESS_BLOCK = "sureness"


@dataclass(frozen=True, eq=False)
class Version:
    """One of a stream's models, with the methods that it runs."""

    key: str
    """It names the model's tallies, and what is learnt of them, in the state."""
    name: str
    """Its ``model_version``, if it has one."""
    model: Model
    config: StreamConfig
    methods: Sequence[Mapping[str, Method]]
    """For each problem. A label that the reference lacks has fewer."""

    @cached_property
    def index(self) -> RowIndex:
        return RowIndex(self.model.classes, isinstance(self.model, MultiLabelModel))

    @cached_property
    def method_names(self) -> list[str]:
        return [key for key in RECIPES if any(key in methods for methods in self.methods)]

    @cached_property
    def label_free(self) -> list[str]:
        return [key for key in self.method_names if not RECIPES[key].uses_labels]

    @cached_property
    def ranked(self) -> list[str]:
        """The methods that may be primary, best first."""
        if chosen := self.config.alerts.method:
            return [chosen.lower()]
        labelled = [BLEND, AUDITED] if self.config.methods is None else []
        return [key for key in dict.fromkeys([*labelled, *PREFERENCE]) if key in self.method_names]

    @cached_property
    def ranked_without_labels(self) -> list[str]:
        return [key for key in dict.fromkeys([*self.ranked, *PREFERENCE]) if key in self.label_free]

    def best_method(self, problem: int, with_labels: bool = True) -> str:
        ranked = [*(self.ranked if with_labels else ()), *self.ranked_without_labels]
        return next(key for key in ranked if key in self.methods[problem])

    @cached_property
    def stretch(self) -> Stretch:
        tallied = list(map(_tallied, self.model.problems, self.methods))
        return Stretch(self.index, tallied, bool(self.config.weight_by))

    @cached_property
    def has_reference(self) -> Bools:
        """For each problem."""
        return np.array([model.has_reference for model in self.model.problems])

    @cached_property
    def references(self) -> list[tuple[int, SegmentReference]]:
        """Each with its problem. The pooled ones come first, in the order of the problems."""
        models = list(enumerate(self.model.problems))
        own = ((problem, x) for problem, model in models for x in model.segments.values())
        return [*((problem, model.pooled) for problem, model in models), *own]

    @cached_property
    def has_segment_references(self) -> bool:
        return len(self.references) > self.index.problems

    def reference_numbers(self, segments: Sequence[SegmentKey]) -> Ints:
        """For these slots' rows, the position of the reference that solves each."""
        if not self.has_segment_references:
            return np.tile(self.index.whole, len(segments))
        pooled = self.index.whole.tolist()
        numbers = map(self._numbers_by_segment.get, map(self.in_model, segments), repeat(pooled))
        return np.array(list(numbers), dtype=np.int64).ravel()

    @cached_property
    def _numbers_by_segment(self) -> dict[SegmentKey, list[int]]:
        numbers: dict[SegmentKey, list[int]] = {}
        position = count(self.index.problems)
        for problem, model in enumerate(self.model.problems):
            for key in model.segments:
                numbers.setdefault(key, self.index.whole.tolist())[problem] = next(position)
        return numbers

    def has_own_reference(self, segments: Sequence[SegmentKey]) -> Bools | None:
        """For each slot's first problem. It is None where no segment has."""
        problems = self.index.problems
        if not self.has_segment_references:
            return None
        return self.reference_numbers(segments)[::problems] >= problems

    def in_model(self, segment: SegmentKey) -> SegmentKey:
        """A segment as the model names it. The stream may have more segment fields."""
        return tuple(map(segment.__getitem__, self._model_fields)) if segment else ()

    @cached_property
    def _model_fields(self) -> list[int]:
        given = list(map(folded, self.config.segment_by))
        wanted = list(map(folded, self.model.segment_by))
        return [given.index(name) for name in wanted] if set(wanted) <= set(given) else []


@dataclass(frozen=True, eq=False)
class Plan:
    name: str
    config: StreamConfig
    versions: tuple[Version, ...]
    """First the config's models, and then any earlier ones that still have tallies."""

    @classmethod
    def of(
        cls,
        name: str,
        config: StreamConfig,
        models: Sequence[tuple[str, Model]],
        stored_keys: Mapping[tuple[str, str], str] | None = None,
    ) -> Self:
        """Each model runs whichever of the config's methods it has. ``stored_keys`` are the keys
        that some already have, by fingerprint and version."""
        stored_keys = stored_keys or {}
        versions: dict[str, Version] = {}
        for version, model in models:
            fingerprint = model.fingerprint
            key = stored_keys.get((fingerprint, version))
            if key is None or key in versions:
                is_taken = fingerprint in versions or fingerprint in stored_keys.values()
                key = f"{fingerprint}-{version}" if is_taken else fingerprint
            # Records are read for the first model's features.
            has_features = model.schema.features == models[0][1].schema.features
            methods = [_methods(part, config, has_features) for part in model.problems]
            versions[key] = Version(key, version, model, config, methods)
        return cls(name, config, tuple(versions.values()))

    @property
    def main(self) -> Version:
        """The first model's. It gives the stream its classes, its methods and its baseline."""
        return self.versions[0]

    @property
    def configured(self) -> tuple[Version, ...]:
        return self.versions[: len(self.config.models) or 1]

    @property
    def keys(self) -> list[str]:
        return [version.key for version in self.versions]

    @property
    def model(self) -> Model:
        return self.main.model

    @property
    def index(self) -> RowIndex:
        return self.main.index

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.model.classes, self.index.is_multi_label, self.config.weight_by)

    @property
    def methods(self) -> list[str]:
        return self.main.method_names

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.index, [version.stretch for version in self.versions])

    @property
    def slots(self) -> int:
        """One for the whole stream, and with segments, one for each and one for the rest."""
        return self.config.max_segments + 2 if self.config.segment_by else 1

    @property
    def rows(self) -> int:
        return self.slots * self.index.problems

    @cached_property
    def exported(self) -> tuple[list[str], list[int]]:
        """The methods, and the positions of the classes, that segments have metrics for."""
        chosen = self.config.segment_metrics
        wanted = self.methods if chosen.methods is None else list(map(str.lower, chosen.methods))
        names = self.model.classes if chosen.classes is None else chosen.classes
        positions = {self.model.schema.index[name] for name in names}
        return [key for key in self.methods if key in wanted], sorted(positions)

    def named(self, segment: SegmentKey) -> dict[str, str]:
        return dict(zip(self.config.segment_by, segment, strict=False))

    @cached_property
    def class_alerts(self) -> list[ClassAlerts]:
        """Each class's own settings."""
        given = self.config.alerts.classes
        by_position = dict(zip(self._positions(given, "classes"), given.values(), strict=True))
        return [by_position.get(c, ClassAlerts()) for c in range(len(self.model.classes))]

    @cached_property
    def catches(self) -> Bools:
        """For each problem, whether its alerts have a move to catch."""
        by_class = [bool(self.config.alerts.catch or x.catch) for x in self.class_alerts]
        return np.asarray(np.reshape(by_class, (self.index.problems, -1)).any(axis=1))

    @cached_property
    def given_baseline(self) -> Floats:
        """Each class's share in ``alerts.baseline``. It is NaN where that does not spell it out."""
        given = self.config.alerts.baseline
        if isinstance(given, str):
            return np.full(len(self.model.classes), np.nan)
        return self.shares_of(given)

    def shares_of(self, named: Mapping[str, float]) -> Floats:
        """Shares that a user has named, by class. A label that is left out has NaN."""
        shares = np.full(len(self.model.classes), np.nan if self.index.is_multi_label else 0.0)
        shares[self._positions(named, "baseline")] = list(named.values())
        return shares

    def _positions(self, names: Iterable[str], setting: str) -> list[int]:
        schema = self.model.schema
        for name in names:
            if schema.index[name] < 0:
                problem = f"the model has no class {name!r}, only {listed(schema.classes)}"
                raise SettingError(["alerts", setting, name], problem)
        return [schema.index[name] for name in names]


def offered_methods(model: Model) -> dict[str, Method]:
    """Those that were fitted, and those that build on them."""
    offered = dict(model.methods)
    for key, recipe in RECIPES.items():
        if fitted := [model.methods[name] for name in recipe.builds_on if name in model.methods]:
            offered[key] = fitted[0]
    return offered


def _methods(model: Model, config: StreamConfig, has_features: bool) -> dict[str, Method]:
    offered = offered_methods(model)
    labelled = [key for key, recipe in RECIPES.items() if recipe.uses_labels]
    wanted = [key for key in offered if RECIPES[key].default]
    if config.methods is not None:
        wanted = [key for key in map(str.lower, config.methods) if key not in labelled] or ["cc"]
    usable = [key for key in wanted if key in offered and (has_features or key != "pwk")]
    chosen = usable or [next(iter(offered))]
    methods = {key: offered[key] for key in RECIPES if key in chosen}
    mean_scores = Method("scores", Posteriors(len(model.classes)), MeanSolver())
    return methods | dict.fromkeys(labelled if config.audit else (), mean_scores)


def _tallied(model: Model, methods: Mapping[str, Method]) -> dict[str, Tallied]:
    """A problem's methods, and the signals that its alerts watch."""
    inputs = {method.reads for method in methods.values()} | {"pred", "proba"}
    tallied: dict[str, Tallied] = {k: x for k, x in methods.items() if not RECIPES[k].uses_labels}
    tallied |= {reads: signal for reads, signal in model.signals.items() if reads in inputs}
    tallied |= methods
    if "proba" in model.signals:
        tallied[SURENESS_BLOCK] = SURENESS
    return tallied
