"""Fits every method that a reference's columns allow."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import bdtr

from mlquantify.neighbors import PWK
from mlquantify.representations import ShareSignals, ShiftedPosteriors
from mlquantify.solvers import PastDrift
from mlquantify.typing import Floats, Ints
from monitor._base.errors import InputError, counted, listed
from monitor._data.batch import SegmentKey
from monitor._data.reference import LEAST_PER_CLASS, Observed, Reference
from monitor._model.methods import BLEND, RECIPES, Recipe
from monitor._model.model import (
    SURENESS,
    DecisionRule,
    Method,
    Mix,
    Model,
    SegmentReference,
    Signal,
    SurenessReference,
)

LEAST_PER_SEGMENT = 10
"""The labels of each class that a segment needs. With fewer, its error rivals the pooled bias."""
MAX_SEGMENT_REFERENCES = 1000
_UNLIKE_BY_CHANCE = 0.01
_BLOCKS = 10
MAX_NEIGHBOR_POINTS = 50_000


def fit_reference(reference: Reference) -> Model:
    reference = reference[reference.records.mass > 0]
    schema = reference.schema
    counts = np.bincount(reference.labels, minlength=len(schema.classes))
    for name, count in zip(schema.classes, counts.tolist(), strict=True):
        if count < LEAST_PER_CLASS:
            raise InputError(
                f"the class {name!r} has {counted(count, 'labelled record')}. Each class "
                f"needs at least {LEAST_PER_CLASS}, and a few dozen to be of use: label more, "
                "or merge it with another."
            )
    methods = {
        key: _method(recipe, data, len(counts))
        for key, recipe in RECIPES.items()
        if recipe.is_fitted and (data := reference.having(recipe.reads))
    }
    if not methods:
        raise InputError(f"some of the classes {listed(schema.classes)} have no predictions")
    inputs = {method.reads for method in methods.values()}
    schema = replace(
        schema,
        uses_proba="proba" in inputs,
        features=schema.features if "features" in inputs else (),
    )
    proba, present = reference.records.input("proba")
    pred = reference.records.pred[present]
    rule = DecisionRule.of(proba[present], pred) if schema.uses_proba else None
    pooled = _segment_reference(reference, methods, {key: m.solver for key, m in methods.items()})
    signals = _signals(reference, methods, pooled.known_mix.shares)
    return Model(
        schema=schema,
        counts=pooled.counts,
        methods=methods,
        signals=signals,
        rule=rule,
        segment_by=reference.segment_by,
        segments=_segments(reference, methods),
        weighted=pooled.weighted,
        past_drift=pooled.past_drift,
        sureness=pooled.sureness,
        weight_by=reference.weight_by,
        unlike_the_whole=_unlike_the_whole(reference, pooled.counts),
    ).fingerprinted()


def _segment_reference(
    reference: Reference, methods: dict[str, Method], solvers: dict[str, Any]
) -> SegmentReference:
    k = len(reference.schema.classes)
    weights = reference.records.mass
    weighted = None
    if np.ptp(weights):
        weights = weights / weights.sum()
        shares = np.bincount(reference.labels, weights, k).astype(float)
        squares = np.bincount(reference.labels, weights**2, k)
        weighted = Mix(shares, squares * (1 - shares) ** 2 + (squares.sum() - squares) * shares**2)
    past_drift = {
        key: PastDrift.of(solvers[key], methods[key].representation, *data)
        for key in RECIPES[BLEND].builds_on
        if key in solvers and (data := reference.having(methods[key].reads))
    }
    counts = tuple(np.bincount(reference.labels, minlength=k).tolist())
    sureness = None
    if "wmm" in past_drift and (data := reference.having("proba")):
        n = len(data.labels)
        blocks = 1 if past_drift["wmm"] == PastDrift() else _BLOCKS
        weighed = SURENESS.representation.weighed
        by_class = weighed(data.values, data.labels, k, data.weights)
        by_block = weighed(data.values, np.arange(n) * blocks // n, blocks, data.weights)
        sureness = SurenessReference(by_class.mean, by_block.mean)
    return SegmentReference(counts, solvers, weighted, past_drift, sureness)


def segment_counts(reference: Reference) -> dict[SegmentKey, tuple[Ints, Ints]]:
    """Each segment's rows and class counts, largest first."""
    if (segments := reference.records.segments) is None:
        return {}
    keys = {key: code for code, key in enumerate(segments.keys)}  # two spellings may be one key
    codes = np.array([keys[key] for key in segments.keys])[segments.codes]
    order = np.argsort(codes, kind="stable")
    groups = sorted(np.split(order, np.flatnonzero(np.diff(codes[order])) + 1), key=len)
    k = len(reference.schema.classes)
    return {
        segments.keys[codes[rows[0]]]: (rows, np.bincount(reference.labels[rows], minlength=k))
        for rows in reversed(groups)
    }


def _segments(
    reference: Reference, methods: dict[str, Method]
) -> dict[SegmentKey, SegmentReference]:
    references: dict[SegmentKey, SegmentReference] = {}
    for key, (rows, counts) in segment_counts(reference).items():
        if counts.min() < LEAST_PER_SEGMENT or len(references) == MAX_SEGMENT_REFERENCES:
            continue
        segment = reference[rows]
        solvers = {}
        for name, method in methods.items():
            if RECIPES[name].corrects and (data := segment.having(method.reads)):
                quantifier = RECIPES[name].quantifier()
                solvers[name] = quantifier.solver_for(
                    method.representation, data.values, data.labels, len(counts), data.weights
                )
        references[key] = _segment_reference(segment, methods, solvers)
    return references


def _unlike_the_whole(reference: Reference, pooled: tuple[int, ...]) -> tuple[SegmentKey, ...]:
    """The segments that lack a class for a reference, and whose labels show another mix."""
    shares = np.array(pooled) / sum(pooled)
    unlike = []
    for key, (rows, counts) in segment_counts(reference).items():
        if counts.min() >= LEAST_PER_SEGMENT:
            continue
        at_most = bdtr(counts, len(rows), shares)
        at_least = bdtr(len(rows) - counts, len(rows), 1 - shares)
        chance = 2 * len(counts) * min(at_most.min(), at_least.min())
        if chance < _UNLIKE_BY_CHANCE:
            unlike.append(key)
    return tuple(unlike[:MAX_SEGMENT_REFERENCES])


def _signals(reference: Reference, methods: dict[str, Method], mix: Floats) -> dict[str, Signal]:
    k = len(reference.schema.classes)
    signals = {}
    for key in ("wmm", "cc", "pwk"):
        if (method := methods.get(key)) and (data := reference.having(method.reads)):
            representation = method.representation
            columns = slice(1 if k == 2 else 0, k)
            if isinstance(representation, ShiftedPosteriors):
                representation = ShareSignals.of(representation.recalibration, mix)
                columns = slice(0, representation.width // 3)
            means = representation.weighed(*data[:2], k, data.weights).mean[:, columns]
            signals[str(method.reads)] = Signal(method.reads, representation, means)
    return signals


def _method(recipe: Recipe, data: Observed, k: int) -> Method:
    quantifier = recipe.quantifier()
    values, labels, weights = data
    if isinstance(quantifier, PWK):
        kept = _spread_over_classes(labels, MAX_NEIGHBOR_POINTS)
        quantifier.set_params(n_neighbors=min(quantifier.n_neighbors, len(kept)))
        quantifier.fit(values[kept], labels[kept])
        return Method(recipe.reads, quantifier.vote_, quantifier.solver_)
    quantifier.fit_outputs(values, labels, range(k), weights)
    return Method(recipe.reads, quantifier.representation_, quantifier.solver_)


def _spread_over_classes(labels: Ints, most: int) -> Ints:
    """About ``most`` rows, or all of them, in the same class mix."""
    stride = max(len(labels) / most, 1)
    members = (np.flatnonzero(labels == c) for c in np.unique(labels))
    picks = [rows[np.arange(0, len(rows), stride).astype(int)] for rows in members]
    return np.sort(np.concatenate(picks))
