"""A comparison in sentences."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from mlquantify.typing import Floats
from monitor._base.shares import move_text, share_text
from monitor._data.batch import OTHER
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Parts, Side
from monitor._data.rows import WHOLE

_NAMED = 3
_NEARLY_COVERED = 0.98

_WORTH_A_NOTE = 0.001


def move_span(triple: Floats) -> str:
    return f"{move_text(triple[1])} to {move_text(triple[2])}"


def change_sentence(result: Comparison, name: str, subject: str, other: str) -> str:
    """Whether a class has moved. ``subject`` and ``other`` are what its two shares are called."""
    c = result.classes.index(name)
    gap = result.difference[c]
    sides = (result.a, result.b)
    before = result.a.headline(name)[0]
    size = f"{move_text(gap[0])} points ({move_span(gap)}) from {share_text(before)}"
    if direction := result.changed[c]:
        return f"{subject} is {'higher' if direction > 0 else 'lower'} than {other}: {size}."
    if any(side.evidence_of(name) == "uncorrected" for side in sides):
        return f"Uncorrected figures cannot show a difference from {other}."
    if any(side.skip_range(name) for side in sides):
        return f"Skipped records could explain any difference from {other}."
    return f"{subject} cannot be told apart from {other}: {size}."


def cause_sentence(parts: Parts, c: int) -> str:
    text = (
        f"The segments' own shares added {move_text(parts.own[:, c, 0].sum())} points, and the "
        f"change in the mix of traffic {move_text(parts.total_mix[c, 0])}."
    )
    moved = [i for i in ranked_parts(parts, c) if parts.changed[i, c]]
    if not moved:
        return f"{text} No one segment has clearly moved."
    named = (
        f"{' / '.join(parts.segments[i])} is {DIRECTION_NAMES[parts.changed[i, c]]}"
        for i in moved[:_NAMED]
    )
    more = f" ({len(moved)} have moved in all)" if len(moved) > _NAMED else ""
    return f"{text} Allowing for their number, {', '.join(named)}{more}."


def ranked_parts(parts: Parts, c: int) -> list[int]:
    """The segments that have clearly moved, and then those that add most."""
    sizes = np.abs(parts.own[:, c, 0]) + np.abs(parts.mix[:, c])
    return np.lexsort((-sizes, parts.changed[:, c] == 0)).tolist()


def comparison_notes(result: Comparison, names: Sequence[str] = ("side a", "side b")) -> list[str]:
    """What qualifies each side, and then the difference."""
    sides = (result.a, result.b)
    evidence = [set(map(side.evidence_of, result.classes)) for side in sides]
    effect = (
        "which labels make up for" if set.union(*evidence) == {"labels"} else "whose errors differ"
    )
    is_pooled = result.parts and any(OTHER in segment for segment in result.parts.segments)
    notes = {
        "These are shares by amount.": result.a.figures.is_by_amount,
        f"The two were scored by different models, {effect}.": result.model_changed,
        "The two share records, which the intervals allow for.": result.overlap > 0,
        f"Segments past `max_segments` are pooled as {OTHER}.": is_pooled,
    }
    of_sides = chain.from_iterable(map(_notes_on, sides, evidence, names))
    return [*of_sides, *(note for note, applies in notes.items() if applies)]


def _notes_on(side: Side, evidence: set[str], name: str) -> list[str]:
    period = side.period
    days = len(period.span)
    notes = {
        "is uncorrected, so no change is claimed": "uncorrected" in evidence,
        "rests on no labels, so drift in the scores could explain the difference": (
            evidence - {"labels", "partly_labelled", "uncorrected"}
        ),
        "has labels for only a part, and drift in the rest could explain some of the difference": (
            "partly_labelled" in evidence
        ),
        "has so many skipped records that its range counts, and not its interval": (
            period.skips_matter(side.row)
        ),
        "has labels that look biased, and were not used": period.labels_biased,
        "has many rejected records": side.row == WHOLE and side.figures.rejections_matter(),
        "lacks some of its records, which its interval allows for": (
            period.missing is not None and period.missing.max() > _WORTH_A_NOTE
        ),
        "has not ended yet": period.is_open,
        f"has records on only {period.days} of its {days} days": period.days < days,
        "was counted for only a part of its time": is_partly_counted(side) and period.days == days,
    }
    return [f"{name.capitalize()} {note}." for note, applies in notes.items() if applies]


def is_partly_counted(side: Side) -> bool:
    return bool(side.figures.covers[side.row] < _NEARLY_COVERED)
