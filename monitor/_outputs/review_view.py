"""What the reviewers' page draws. It has no score, chance or estimate."""

import numpy as np

from monitor._data.answers import SKIPS, YES, Answer
from monitor._labels.outlook import widths
from monitor._outputs.documents import Document
from monitor._periods.calendar import date_of
from monitor._stream.desk import Served
from monitor._stream.snapshot import Snapshot

_SKIPPED: dict[Answer, str] = {code: name for name, code in SKIPS.items()}


def review_view(served: Served, snapshot: Snapshot) -> Document:
    plan = snapshot.plan
    review = plan.config.audit.review if plan.config.audit else None
    classes = plan.model.schema.scored
    return {
        "stream": plan.name,
        "reviewer": served.reviewer,
        "instructions": review.instructions if review else "",
        "classes": classes,
        "is_multi_label": plan.index.is_multi_label,
        "carries": bool(review and review.carry),
        "record": served.record,
        "answers": [[name, _said(answer, classes)] for name, answer in served.answers],
        "left": len(served.times),
        "gain": None if served.answers else _gain(served, snapshot),
        "refusal": served.refusal,
    }


def _said(answer: Answer, classes: tuple[str, ...]) -> str:
    if isinstance(answer, int):
        return _SKIPPED.get(answer) or classes[answer]
    chosen = (name for name, letter in zip(classes, answer, strict=True) if letter == YES)
    return ", ".join(chosen) or "none"


def _gain(served: Served, snapshot: Snapshot) -> Document | None:
    """For the first week that has records in the list, and is yet to be published."""
    plan = snapshot.plan
    reader = snapshot.results.periods
    if not (reader and served.times):
        return None
    kind = "week" if "week" in plan.config.periods else plan.config.periods[0]
    days = reader.calendar.days(np.array(served.times))
    for span in reader.spans(kind):
        closed = reader.closed[kind].get(span.start)
        if closed and closed.is_final:
            continue
        listed = int(np.count_nonzero((days >= span.start) & (days < span.stop)))
        if listed and (figures := reader.figures(kind, span)).classes == plan.model.classes:
            reviewers = list(snapshot.reviewers.values())
            gain = widths(plan, figures, listed, served.is_gold, reviewers)
            return {
                "period": kind,
                "start": str(date_of(span.start)),
                "listed": listed,
                **gain._asdict(),
            }
    return None
