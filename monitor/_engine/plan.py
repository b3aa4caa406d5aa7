"""A stream's settings together with its models."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlquantify.representations import OneHot
from mlquantify.solvers import MeanSolver
from mlquantify.typing import Floats
from monitor._config.stream import StreamConfig
from monitor._engine.layout import Layout, Row
from monitor._errors import SettingError, listed
from monitor._model.methods import AUDITED, BLEND, PREFERENCE, RECIPES
from monitor._model.model import SURENESS, Method, Model, SegmentReference, Signal
from monitor._records import Schema, SegmentKey, folded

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
    with_truth: bool = False
    """Whether every label is also tallied as it is, for a report to compare with."""
    sampling: tuple[float, int] | None = None
    """In a replay: the fraction of the labels that it uses, and the seed that draws them."""
    label_delay: int = 0
    """The windows for which a replay holds each label back."""
    version: str = ""
    others: tuple[Version, ...] = ()
    """Its other models: first those of the config, then earlier ones that still have panes."""

    @cached_property
    def versions(self) -> dict[str, "Plan"]:
        """A plan for each model, under its fingerprint. This one's comes first."""
        found = {self.model.fingerprint: self}
        for name, model, methods in self.others:
            key = f"{model.fingerprint}-{name}" if model.fingerprint in found else model.fingerprint
            found[key] = replace(self, version=name, model=model, methods=methods, others=())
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
            blocks[TRUTH] = Method("label", OneHot(len(self.model.classes)), MeanSolver())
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
        chosen, index = self.config.segment_metrics, self.model.schema.index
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
        places = self._model_fields
        return self.model.segments.get(tuple(segment[i] for i in places)) if segment else None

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
