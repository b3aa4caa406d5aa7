"""Works out what a metric's series hold, and refuses those that a stream cannot read."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from monitor._base.errors import InputError, listed, suggestion
from monitor._data.schema import LabelSchema, Schema
from monitor._read.prometheus.counts import Counts, Labels

_ENOUGH = 100
"""Fewer records than this do not show whether two histograms count the same ones."""
_SAME_TOTAL = 0.01
"""Two histograms of the same records differ by this at most, when one is read before the other."""
_LEAST_SHARED = 5
_MOST_BOUNDS = 200


def label_of_classes(answer: Sequence[Counts], schema: Schema) -> str | None:
    """The label that names the class of a counter, or whose score a histogram holds."""
    named = defaultdict[str, set[int]](set)
    for counts in answer:
        for label, value in counts.labels:
            named[label].add(schema.index[value])
    ranked = sorted(named, key=lambda x: (sum(c < 0 for c in named[x]), -len(named[x]), x))
    candidates = [label for label in ranked if max(named[label]) >= 0]
    if answer and answer[0].kind != "counter" and not isinstance(schema, LabelSchema):
        candidates = [x for x in candidates if _count_the_same(answer, x, schema)]
    return next(iter(candidates), None)


def _count_the_same(answer: Sequence[Counts], label: str, schema: Schema) -> bool | None:
    """Whether the histograms of two classes each have every record. None if that is not plain."""
    totals = defaultdict[tuple[Labels, int], dict[int, float]](dict)
    for counts in answer:
        if (c := schema.index[dict(counts.labels).get(label, "")]) >= 0:
            others = tuple(pair for pair in counts.labels if pair[0] != label)
            totals[others, int(counts.times[-1])][c] = counts.below[-1, -1]
    pairs = np.array([list(x.values()) for x in totals.values() if len(x) == 2]).reshape(-1, 2)
    if pairs.sum() < _ENOUGH:
        return None
    return bool(np.abs(np.diff(pairs)).sum() <= _SAME_TOTAL * pairs.sum() + len(pairs))


def check_series(answer: Sequence[Counts], class_label: str | None, schema: Schema) -> None:
    is_counter = answer[0].kind == "counter"
    is_multi_label = isinstance(schema, LabelSchema)
    if is_counter and is_multi_label:
        raise InputError(
            "a counter of labels does not say how many records there were. Export a histogram "
            "of scores for each label."
        )
    if class_label is None:
        _check_needs_no_label(answer, schema)
        return
    labels = [dict(counts.labels) for counts in answer]
    if not (values := {x[class_label] for x in labels if class_label in x}):
        names = sorted({name for x in labels for name in x})
        raise InputError(
            f"no series has the label {class_label!r}. {suggestion(class_label, names)}"
        )
    is_of_two = not (is_counter or is_multi_label)
    wanted = {schema.index[str(schema.positive)]} if is_of_two else range(len(schema.classes))
    if not any(schema.index[value] in wanted for value in values):
        raise InputError(
            f"the label {class_label!r} has the values {listed(sorted(values))}, and none is "
            f"{listed([schema.positive] if is_of_two else schema.scored)}. If they spell "
            "classes, fit the model with --alias VALUE=CLASS."
        )
    if is_of_two and _count_the_same(answer, class_label, schema) is False:
        raise InputError(
            f"the histograms by {class_label!r} have different totals, so that seems to be the "
            f"predicted class. If they all hold the score of {schema.positive!r}, leave "
            "`class_label` out."
        )


def _check_needs_no_label(answer: Sequence[Counts], schema: Schema) -> None:
    label = label_of_classes(answer, schema)
    if answer[0].kind == "counter":
        problem = "it is no histogram, so it must be a counter with a label for the predicted class"
    elif label or isinstance(schema, LabelSchema):
        problem = "it needs a label that says which class each histogram has the scores of"
    else:
        return
    names = sorted({name for counts in answer for name, _ in counts.labels})
    seen = f"It seems to be {label!r}" if label else f"Its labels are {listed(names)}"
    raise InputError(f"{problem}. {seen}: name it with `class_label` or --class-label.")


def bounds_of(answer: Sequence[Counts], least_shared: int = _LEAST_SHARED) -> list[float]:
    """The bounds to fit a model with: those that all processes share, which can be read exactly,
    or if those are too few, the newest process's."""
    if not answer or answer[0].kind == "counter":
        return []
    latest = [x.bounds[~np.isnan(x.below[-1])] for x in answer]
    every = np.unique(np.concatenate(latest))
    shared = np.all([~np.isnan(x[-1:].at(every)[0]) for x in answer], axis=0)
    if not any(x.kind == "native" for x in answer):
        shared = np.all([np.isin(every, bounds) for bounds in latest], axis=0)
    bounds = every[shared] if shared.sum() > least_shared else latest[-1]
    stride = -(-len(bounds) // _MOST_BOUNDS)
    return bounds[:-1][::-stride][::-1].tolist()
