"""A comparison in sentences."""

from collections.abc import Sequence

import numpy as np

from mlquantify.typing import Floats
from monitor._alerts.causes import MUCH_OF_IT, largest_parts
from monitor._base.shares import move_text, share_text
from monitor._data.alerts import TrafficMove
from monitor._data.batch import OTHER
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Parts, Side
from monitor._outputs.qualifiers import Qualified, notes_on
from monitor._outputs.wording import traffic_sentence

_NAMED = 3
_UNSEEN_DRIFT = {
    "labels": "",
    "uncorrected": "",
    "partly_labelled": (
        "It has labels for only a part, and drift in the rest could explain some of the difference."
    ),
}
_WITHOUT_LABELS = "It rests on no labels, so drift in the scores could explain the difference."
ADJUSTED = (
    "Each segment is estimated by itself, so their shares need not add up to the whole's. The "
    "points are worked out from adjusted shares, which do."
)


def move_span(triple: Floats) -> str:
    return f"{move_text(triple[1])} to {move_text(triple[2])}"


def change_sentence(result: Comparison, name: str, subject: str, other: str) -> str:
    """Whether a class has moved. ``subject`` and ``other`` are what its two shares are called."""
    c = result.classes.index(name)
    gap = result.difference[c]
    marks = {
        x for side in (result.a, result.b) for x in Qualified(side.figures).names(side.row, name)
    }
    before = result.a.headline(name)[0]
    size = f"{move_text(gap[0])} points ({move_span(gap)}) from {share_text(before)}"
    if direction := result.changed[c]:
        return f"{subject} is {'higher' if direction > 0 else 'lower'} than {other}: {size}."
    if "uncorrected" in marks:
        return f"Uncorrected figures cannot show a difference from {other}."
    if "skipped" in marks:
        return f"Skipped records could explain any difference from {other}."
    return f"{subject} cannot be told apart from {other}: {size}."


def cause_sentence(result: Comparison, c: int) -> str:
    parts = result.parts
    assert parts
    text = (
        f"The segments' own shares added {move_text(parts.own[:, c, 0].sum())} points, and the "
        f"change in the mix of traffic {move_text(parts.total_mix[c, 0])}."
    )
    mix = parts.total_mix[c, 0]
    gap, lower, upper = result.difference[c]
    if (lower > 0 or upper < 0) and np.sign(gap) * mix > MUCH_OF_IT * abs(gap):
        behind = largest_parts(parts.mix[:, c])
        moves = (TrafficMove(parts.segments[i], *parts.traffic[i]) for i in behind)
        text += f" {traffic_sentence(moves)}"
    moved = [i for i in ranked_parts(parts, c) if parts.changed[i, c]]
    if not moved:
        return f"{text} No one segment's own share has clearly moved."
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


def is_adjusted(parts: Parts, c: int, name: str) -> bool:
    """Whether an adjusted share of this class is written otherwise than the segment's own."""
    return any(
        own is not None and adjusted is not None and share_text(own) != share_text(adjusted)
        for i in range(len(parts.segments))
        for own, adjusted in zip(parts.own_shares(i, name), parts.shares_of(i, c), strict=True)
    )


def comparison_notes(result: Comparison, classes: Sequence[str]) -> list[str]:
    """What qualifies these classes' shares on each side, and then their difference."""
    a = side_notes(result.a, classes)
    b = side_notes(result.b, classes)
    return [
        *(f"{'Each side' if note in b else 'Side a'}: {note}" for note in a),
        *(f"Side b: {note}" for note in b if note not in a),
        *difference_notes(result, classes),
    ]


def side_notes(side: Side, classes: Sequence[str]) -> list[str]:
    return notes_on(side.figures, side.row, classes, _UNSEEN_DRIFT, _WITHOUT_LABELS)


def drift_note(side: Side, name: str) -> str:
    """It is empty where drift is no concern."""
    return _UNSEEN_DRIFT.get(side.evidence_of(name), _WITHOUT_LABELS)


def difference_notes(result: Comparison, classes: Sequence[str]) -> list[str]:
    evidence = {side.evidence_of(name) for side in (result.a, result.b) for name in classes}
    effect = "which labels make up for" if evidence == {"labels"} else "whose errors differ"
    is_pooled = result.parts and any(OTHER in segment for segment in result.parts.segments)
    notes = {
        "These are shares by amount.": result.a.figures.is_by_amount,
        f"The two were scored by different models, {effect}.": result.model_changed,
        "The two share records, which the intervals allow for.": result.overlap > 0,
        f"Segments past `max_segments` are pooled as {OTHER}.": is_pooled,
    }
    return [note for note, applies in notes.items() if applies]
