"""What ``fit`` says about a model."""

from collections.abc import Iterator, Sequence

import numpy as np

from mlquantify.solvers import PastDrift
from monitor._base.errors import listed
from monitor._base.logs import printable
from monitor._base.shares import share_text
from monitor._data.reference import Reference
from monitor._model.fitting import LEAST_PER_SEGMENT, segment_counts
from monitor._model.methods import BLEND, TEXTBOOK
from monitor._model.model import Model
from monitor._model.precision import half_widths, is_too_weak, typical_blend
from monitor._model.quality import errors_on_history, separation
from monitor._outputs.terminal.text_table import table_text

_CURES = (
    "More records for each estimate would help most.",
    "More labelled records in the reference would help most.",
    "True labels for a sample of the stream would help most: see `audit` in the config.",
)


def fit_summary(reference: Reference, model: Model, window: int) -> str:
    return "\n".join(
        [*_contents(reference, model), *_precision(model, window), *_history(reference, model)]
    )


def labels_summary(references: Sequence[Reference], model: Model, window: int) -> str:
    """The summary of a multi-label model, with a row for each label."""
    parts = zip(model.classes, references, model.problems, strict=True)
    rows = [[name, *_about_label(reference, part, window)] for name, reference, part in parts]
    lines = [
        printable(f"Label order: {', '.join(model.schema.scored)}"),
        table_text(["label", "known for", "have it", "share", "recall", "AUC", "points"], rows),
        "__any__ is the records with some label, learnt from those whose labels are all known.",
        f"The last column is the blend's usual 95% interval on {window:,} records.",
    ]
    if any(part.segments for part in model.problems):
        counts = [len(part.segments) for part in model.problems]
        lines.append(f"Segments with their own reference: {min(counts)} to {max(counts)}, by label")
    return "\n".join(lines)


def _about_label(reference: Reference, model: Model, window: int) -> list[str]:
    counts = [f"{len(reference.labels):,}", f"{int(reference.labels.sum()):,}"]
    if not model.has_reference:
        return [*counts, "-", "-", "-", "-"]
    apart = separation(reference)[1]
    uncertainty = typical_blend(model, window)
    return [
        *counts,
        share_text(model.mix[1]),
        "-" if apart.recall is None else share_text(apart.recall),
        "-" if apart.auc is None else f"{apart.auc:.3f}",
        "-" if uncertainty is None else f"±{100 * half_widths(uncertainty)[1]:.2f}",
    ]


def _contents(reference: Reference, model: Model) -> Iterator[str]:
    yield printable(f"Class order: {', '.join(model.classes)}")
    if (kind := model.schema.scores) != "probability":
        yield f"Scores are read as: {kind}"
    has_probabilities = model.schema.uses_proba and kind not in ("raw", "confidence")
    if model.schema.positive is not None and has_probabilities:
        yield printable(f"A lone score is the probability of: {model.schema.positive}")
    if (silent := reference.records.unanswered) is not None:
        part = share_text(silent.mean())
        yield f"{part} of the answers name no class. The estimates allow for them."
    if model.weight_by:
        yield printable(f"Shares are of: {model.weight_by}")
    rows = [
        [
            name,
            f"{count:,}",
            share_text(share),
            "-" if apart.recall is None else share_text(apart.recall),
            "-" if apart.auc is None else f"{apart.auc:.3f}",
        ]
        for name, count, share, apart in zip(
            model.classes, model.counts, model.mix, separation(reference), strict=True
        )
    ]
    yield table_text(["class", "records", "share", "recall", "AUC"], rows)
    yield "AUC is how well a class's score separates it from the rest: 0.5 is chance, 1 perfect."
    if segments := segment_counts(reference):
        yield f"Segments with their own reference: {len(model.segments)} of {len(segments)}"
        if pooled := ["/".join(key) for key in segments if key not in model.segments]:
            few = f"fewer than {LEAST_PER_SEGMENT} labels of some class"
            yield f"These have {few}, and use the pooled one: {listed(pooled)}"
        if unlike := ["/".join(key) for key in model.unlike_the_whole]:
            yield f"These differ from the whole in mix, and learn a baseline: {listed(unlike)}"


def _precision(model: Model, window: int) -> Iterator[str]:
    if (uncertainty := typical_blend(model, window)) is None:
        return
    yield f"\nThe blend's usual 95% interval on {window:,} records, in points."
    errors = np.array(uncertainty.errors)[:, 0]
    parts = errors / errors.sum(axis=0)
    rows = [
        [name, f"±{100 * width:.2f}", *(f"{part:.0%}" for part in of_class)]
        for name, width, of_class in zip(
            model.classes, half_widths(uncertainty), parts.T, strict=True
        )
    ]
    yield table_text(["class", "expected", "from sampling", "the reference", "drift"], rows)
    yield "The last three columns are the parts of its variance. It widens if the scores drift far."
    if not is_too_weak(model):
        yield _CURES[parts.mean(axis=1).argmax()]


def _history(reference: Reference, model: Model) -> Iterator[str]:
    has_times = reference.records.ts.all()
    if errors := errors_on_history(reference, model):
        order = "over time" if has_times else "from row to row"
        yield f"\nThe reference moves {order}, and the blend has learnt how. Fitted on its first"
        yield "half and tried on five stretches of the second, the methods were off by:"
        ranked = sorted(errors, key=errors.__getitem__)
        textbook = next((key for key in TEXTBOOK if key in errors), "")
        roles = {ranked[0]: "", BLEND: "the default", "cc": "naive count", textbook: "textbook"}
        rows = [[key, roles[key], f"{100 * errors[key]:.2f}"] for key in ranked if key in roles]
        yield table_text(["method", "", "points"], rows)
    elif not has_times and all(past == PastDrift() for past in model.past_drift.values()):
        yield "\nThe reference shows no moves over time. One that spans days, in order of time or"
        yield "with a ts column, would teach the blend how your stream drifts."
