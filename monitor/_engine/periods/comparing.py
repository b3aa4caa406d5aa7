"""The difference between two sides, and where it came from. docs/comparing.md states the rules."""

from collections.abc import Sequence
from itertools import chain
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from mlquantify import comparison
from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty
from monitor._base.errors import InputError, listed
from monitor._data.batch import OTHER
from monitor._engine.estimate.estimates import NO_METHOD
from monitor._engine.estimate.evidence import Evidence
from monitor._engine.periods.reading import PeriodReader
from monitor._engine.periods.regrouping import VERSION
from monitor._engine.periods.sides import Choice, Side, Sides, Solved
from monitor._engine.windows import Document, by_class

_TINY = 1e-100
_LABELLED = (Evidence.LABELS, Evidence.PARTLY_LABELLED)


def compare(reader: PeriodReader, a: Any, b: Any, by: Any = None) -> Document:
    """The arguments are as the user gave them."""
    sides = Sides(reader)
    first = sides.side(Choice.of(a, "a", reader))
    second = sides.side(Choice.of(b, "b", reader))
    return compared(sides, first, second, _fields(by, reader))


def _fields(by: Any, reader: PeriodReader) -> list[str]:
    fields = [by] if isinstance(by, str) else by or []
    known = [*reader.segment_fields, *([VERSION] if reader.days.version_slots else [])]
    if not isinstance(fields, list | tuple) or not all(field in known for field in fields):
        raise InputError(f"`by` must be among this stream's {listed(known) or 'segments: none'}")
    return list(dict.fromkeys(fields))


def compared(
    sides: Sides, a: Side, b: Side, by: Sequence[str], names: Sequence[str] = ("side a", "side b")
) -> Document:
    terms = a.solved.figure.terms
    other = b.solved.figure.terms
    if (terms.classes, terms.is_by_amount) != (other.classes, other.is_by_amount):
        raise InputError("the sides have other classes, or only one of them is by amount")
    documents = [sides.document(side) for side in (a, b)]
    for side, document in zip((a, b), documents, strict=True):
        if not document["primary"]:
            raise InputError(f"there are too few records for an estimate for {side.choice}")
    confidence = sides.reader.plan.config.confidence
    shared = sides.overlap(a.choice, b.choice)
    overlap = np.array([[shared / max(side.weight, _TINY)] for side in (a, b)])
    correlation = _correlation(
        a.uncertainty, b.uncertainty, overlap * _are_alike(a, b), _share_reference(a, b)
    )
    ends = [comparison.triples(side.uncertainty, confidence)[0].round(15) for side in (a, b)]
    difference = comparison.difference(ends[0], ends[1], correlation[0])
    ratio = comparison.ratio(ends[0], ends[1], correlation[0])
    is_corrected = "uncorrected" not in (document["evidence"] for document in documents)
    tested = _widened(difference, *(side.solved.headline.skips[side.row] for side in (a, b)))
    result = {
        "a": documents[0],
        "b": documents[1],
        "difference": by_class(terms.classes, difference),
        "ratio": {
            name: [x if isfinite(x) else None for x in triple]
            for name, triple in by_class(terms.classes, ratio).items()
        },
        "changed": {
            name: _direction(tested[c]) if is_corrected else None
            for c, name in enumerate(terms.classes)
        },
        "overlap": float(overlap.max()),
        "model_changed": set(a.models) != set(b.models),
    }
    if by:
        result |= _parts(sides, a, b, by, overlap)
    notes = (_notes_on(*x) for x in zip(documents, (a, b), names, strict=True))
    return result | {"notes": [*chain(*notes), *_notes(result, terms.is_by_amount)]}


def _are_alike(a: Side, b: Side) -> bool:
    """Whether both rest on labels or neither does. If not, their errors are unrelated."""
    first, second = (side.solved.headline.evidence[side.row] in _LABELLED for side in (a, b))
    return first == second


def _share_reference(a: Side, b: Side) -> bool:
    if set(a.models) != set(b.models):
        return False
    has_own = (side.solved.figure.scored.own_reference is not None for side in (a, b))
    return a.choice.values == b.choice.values or not any(has_own)


def _correlation(a: Uncertainty, b: Uncertainty, overlap: Floats, share_reference: bool) -> Floats:
    """``overlap`` has the part of each side's rows that is also on the other side. The side with
    the larger part says how much error those records bring."""
    first, second = (x.errors.sampling + x.errors.drift for x in (a, b))
    of_a, of_b = overlap[..., None]
    covariance = np.where(of_a >= of_b, first * of_b, second * of_a)
    if share_reference:
        covariance += np.sqrt(a.own_error * b.own_error) * a.shares * b.shares
        covariance += np.sqrt(a.rest_error * b.rest_error) * (1 - a.shares) * (1 - b.shares)
    scale = np.sqrt(a.variance(a.shares) * b.variance(b.shares))
    return np.minimum(covariance / np.maximum(scale, _TINY), 1)


def _widened(difference: Floats, a_skips: Floats, b_skips: Floats) -> Floats:
    """By what the skipped records could be."""
    widened = difference.copy()
    widened[..., 1:] += b_skips - a_skips[..., ::-1]
    return widened


def _direction(difference: Floats) -> str | None:
    return "up" if difference[1] > 1e-12 else "down" if difference[2] < -1e-12 else None


class _Segments(NamedTuple):
    """One side's, in an order that both sides share. One that it lacks has no traffic."""

    traffic: Floats
    uncertainty: Uncertainty
    skips: Floats
    is_corrected: Bools


def _parts(sides: Sides, a: Side, b: Side, by: Sequence[str], overlap: Floats) -> Document:
    keys, segments = _paired(sides, a, b, by)
    classes = a.solved.figure.terms.classes
    confidence = sides.reader.plan.config.confidence
    traffic = np.array([own.traffic for own in segments])
    first, second = (own.uncertainty for own in segments)
    variances = np.array([x.variance(x.shares) for x in (first, second)])
    shares = np.array(
        [
            comparison.reconciled(
                side.uncertainty.shares[0], own.traffic, own.uncertainty.shares, v
            )
            for side, own, v in zip((a, b), segments, variances, strict=True)
        ]
    )
    shares = np.where(traffic[..., None] > 0, shares, shares[::-1])
    found = comparison.parts(traffic, shares)
    in_both = (traffic.min(axis=0) > 0)[:, None]
    correlation = _correlation(first, second, overlap, _share_reference(a, b))

    def moves(level: float) -> Floats:
        ends = [comparison.triples(x, level) for x in (first, second)]
        return comparison.difference(ends[0], ends[1], correlation) * in_both[..., None]

    plain = moves(confidence)
    own = (plain - plain[..., :1]) * traffic.mean(axis=0)[:, None, None] + found.own[..., None]
    strict = _widened(moves(1 - (1 - confidence) / len(keys)), *(x.skips for x in segments))
    strict *= (segments[0].is_corrected & segments[1].is_corrected)[:, None, None]
    mix_variance = (np.diff(traffic, axis=0).T ** 2 * variances.mean(axis=0) / 2).sum(axis=0)
    reach = ndtri(0.5 + confidence / 2) * np.sqrt(mix_variance)[:, None] * [0, -1, 1]
    columns = (traffic.T.tolist(), shares.transpose(1, 2, 0), own, found.mix, strict)
    parts = [
        {
            "segment": dict(zip(by, key, strict=True)),
            "traffic": part,
            "shares": {
                name: [x if weight else None for x, weight in zip(pair, part, strict=True)]
                for name, pair in by_class(classes, both).items()
            },
            "own": by_class(classes, added),
            "mix": by_class(classes, mix),
            "changed": dict(zip(classes, map(_direction, tested), strict=True)),
        }
        for key, part, both, added, mix, tested in zip(keys, *columns, strict=True)
    ]
    return {"parts": parts, "mix": by_class(classes, found.mix.sum(axis=0)[:, None] + reach)}


def _paired(
    sides: Sides, a: Side, b: Side, by: Sequence[str]
) -> tuple[list[tuple[str, ...]], list[_Segments]]:
    """A segment that one side lacks borrows the other's estimate there."""
    (first, own), (second, theirs) = (_rows(sides, side, by) for side in (a, b))
    if not own.keys() & theirs.keys():
        raise InputError(f"the sides have no {listed(by)} in common, so there are no parts")
    keys = sorted(own.keys() | theirs.keys())
    pooled = Uncertainty.joined([first.headline.uncertainty, second.headline.uncertainty])
    weights = np.concatenate([first.weights, second.weights])
    evidence = np.concatenate([first.headline.evidence, second.headline.evidence])
    skips = np.concatenate([first.headline.skips, second.headline.skips])
    theirs = {key: row + len(first.weights) for key, row in theirs.items()}
    found = []
    for rows, others in ((own, theirs), (theirs, own)):
        at = np.array([rows[key] if key in rows else others[key] for key in keys])
        traffic = weights[at] * [key in rows for key in keys]
        found.append(
            _Segments(
                traffic / traffic.sum(), pooled[at], skips[at], evidence[at] != Evidence.UNCORRECTED
            )
        )
    return keys, found


def _rows(sides: Sides, side: Side, by: Sequence[str]) -> tuple[Solved, dict[tuple[str, ...], int]]:
    fields = {*by, *side.choice.values}
    if VERSION in fields and len(fields) > 1:
        raise InputError(f"segments are not kept for each {VERSION}, so those cannot be combined")
    solved = sides.solved(side.choice.span, fields)
    has_estimate = (solved.figure.scored.primary != NO_METHOD) & (solved.weights > 0)
    rows = solved.rows(fields, side.choice.values).items()
    return solved, {tuple(named[x] for x in by): row for row, named in rows if has_estimate[row]}


def _notes_on(found: Document, side: Side, name: str) -> list[str]:
    """What qualifies one side."""
    evidence = found["evidence"]
    days = len(side.choice.span)
    notes = {
        "is uncorrected, so no change is claimed": evidence == "uncorrected",
        "rests on no labels, so drift in the scores could explain the difference": (
            evidence not in ("labels", "partly_labelled", "uncorrected")
        ),
        "has labels for only a part, and drift in the rest could explain some of the difference": (
            evidence == "partly_labelled"
        ),
        "has so many skipped records that its range counts, and not its interval": found.get(
            "skips_matter"
        ),
        "has labels that look biased, and were not used": found.get("labels_biased"),
        "has many rejected records": found.get("rejections_matter"),
        "has not ended yet": found["open"],
        f"has records on only {found['days']} of its {days} days": found["days"] < days,
        "was counted for only a part of its time": found.get("covers", 1) < 0.98
        and found["days"] == days,
    }
    return [f"{name.capitalize()} {note}." for note, applies in notes.items() if applies]


def _notes(result: Document, is_by_amount: bool) -> list[str]:
    """What qualifies the difference."""
    are_labelled = {result[side]["evidence"] for side in "ab"} == {"labels"}
    effect = "which labels make up for" if are_labelled else "whose errors differ"
    pooled = any(OTHER in part["segment"].values() for part in result.get("parts", ()))
    notes = {
        "These are shares by amount.": is_by_amount,
        f"The two were scored by different models, {effect}.": result["model_changed"],
        "The two share records, which the intervals allow for.": result["overlap"] > 0,
        f"Segments past `max_segments` are pooled as {OTHER}.": pooled,
    }
    return [note for note, applies in notes.items() if applies]
