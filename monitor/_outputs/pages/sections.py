"""The cards and tables that the status page and the report both draw."""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import NamedTuple

import msgspec
import numpy as np

from mlquantify import comparison
from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._alerts import PAGING
from monitor._alerts.describing import without_mirrors
from monitor._base.clock import format_duration
from monitor._base.shares import share_text
from monitor._data.alerts import Alert
from monitor._data.answers import ReviewerFigures
from monitor._data.batch import SegmentKey
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._model.methods import TEXTBOOK
from monitor._outputs.documents import Document, reviewer_document
from monitor._outputs.pages.charts import series
from monitor._outputs.pages.findings import Finding, worst_by_question, worst_first
from monitor._outputs.pages.focus import Focus
from monitor._plan.plan import Plan
from monitor._stream.history import CURVES, POINT_HEAD
from monitor._stream.snapshot import Snapshot

_UNLISTED_SHOWN = 20


def busiest(reviewers: Mapping[str, ReviewerFigures]) -> dict[str, ReviewerFigures]:
    """The reviewers who are listed, and a few of the others."""
    listed = {
        name: reviewer for name, reviewer in reviewers.items() if reviewer.backlog is not None
    }
    others = sorted(reviewers.keys() - listed.keys(), key=lambda x: (-reviewers[x].answers, x))
    return listed | {name: reviewers[name] for name in others[:_UNLISTED_SHOWN]}


def about_stream(plan: Plan, snapshot: Snapshot) -> Document:
    counters = snapshot.counters
    config = plan.config
    has_review = config.audit and config.audit.review and counters.reviews["chosen"]
    return {
        "name": plan.name,
        "classes": plan.model.classes,
        "window": str(config.window),
        "is_time": config.window.size.is_time,
        "confidence": config.confidence,
        "segment_by": config.segment_by,
        "season": config.alerts.season and format_duration(config.alerts.season),
        "accepted": counters.accepted,
        "rejected": counters.rejected,
        "labels": counters.labels_used if config.audit else None,
        "review": {**counters.reviews, "backlog": counters.backlog} if has_review else None,
        "reviewers": [
            reviewer_document(x) | {"name": name} for name, x in busiest(snapshot.reviewers).items()
        ],
    }


def about_focus(
    focus: Focus, findings: list[Finding], points: Floats, remark: str, is_current: bool = True
) -> Document:
    """Its cards and tables. The last of its ``points`` is of its window, and the ``remark`` ends
    the card of the share."""
    worst = worst_by_question(findings)
    window = focus.window
    return {
        "segment": focus.segment,
        "state": worst["state"].document(),
        "notices": [f.document() for f in worst_first(findings) if f.entry.question == "state"],
        "cards": [
            _share_card(focus, findings, remark, is_current),
            worst["moved"].document(),
            worst["trusted"].document(),
        ],
        "order": focus.order,
        "primary": focus.primary,
        "textbook": window and _textbook(window),
        "evidence": focus.evidence,
        "latest": window
        and focus.row is not None
        and {"records": window.records[focus.row].item(), "end": focus.position(window.moment.end)},
        "shares": _classes(focus, points),
        "series": series(points),
        "alerts": alert_rows(focus),
        "versions": _versions(focus),
    }


def _textbook(window: Figures) -> str | None:
    solved = (key for key, estimate in window.estimates.items() if estimate.solved[WHOLE])
    return min(set(solved).intersection(TEXTBOOK), key=TEXTBOOK.index, default=None)


def _share_card(focus: Focus, findings: list[Finding], remark: str, is_current: bool) -> Document:
    if not (focus.window and focus.primary):
        return {
            "tone": "unknown",
            "title": "No estimate",
            "text": "There is no current window with enough records.",
        }
    c = focus.order[0]
    share, lower, upper, _ = focus.headline[:, c]
    evidence = focus.evidence_by_class.get(focus.classes[c], focus.evidence)
    if isnan(share):
        why = f"Too few records have every label's score for “{focus.classes[c]}”."
        return {"tone": "unknown", "title": "No estimate", "text": why}
    naive = focus.window.estimates.get("cc")
    what = "with any label" if focus.classes[c] == ANY else f"“{focus.classes[c]}”"
    title = f"{share_text(share)} {what}"
    text = [f"By {focus.plan.config.weight_by}."] if focus.plan.config.weight_by else []
    if any(finding.name == "doubted" for finding in findings):
        text.append("The scores have changed, so this may be far off.")
    elif evidence == "uncorrected":
        text.append("It is uncorrected, so it may be far off.")
    elif not isnan(lower):
        text.append(
            f"Between {share_text(lower)} and {share_text(upper)}, with "
            f"{100 * focus.plan.config.confidence:g}% confidence."
        )
    if naive and naive.solved[focus.row]:
        text.append(
            f"Counting the classifier's answers gives "
            f"{share_text(float(naive.shares[focus.row, c]))}."
        )
    if c and focus.classes[0] == ANY and not isnan(some := focus.headline[0, 0]):
        text.append(f"The share with any label is {share_text(some)}.")
    if remark:
        text.append(remark)
    if not is_current:
        text.insert(0, f"As of {focus.position(focus.window.moment.end)}.")
    is_rough = any(f.name in ("doubted", "wide", "anomaly") for f in findings)
    is_rough |= evidence == "uncorrected"
    prefix = "It was " if not is_current else "Perhaps " if is_rough else ""
    return {"tone": "warn" if prefix else "plain", "title": prefix + title, "text": " ".join(text)}


def _classes(focus: Focus, latest: Floats) -> list[Document]:
    if not (focus.window and focus.primary):
        return []
    curves = latest[-1, len(POINT_HEAD) :].reshape(len(CURVES), -1)
    subjects = [alert.subject for alert in focus.all_alerts if alert.segment == focus.segment]
    return [
        dict(zip(CURVES, curves[:, c].tolist(), strict=True))
        | {
            "name": focus.classes[c],
            "evidence": focus.evidence_by_class.get(focus.classes[c]),
            "alerts": [[s.kind, s.direction] for s in subjects if s.class_name == focus.classes[c]],
        }
        for c in focus.order
    ]


def alert_rows(focus: Focus) -> list[Document]:
    """Those that page come first, and an anomaly before the shifts that may be its doing."""
    alerts = sorted(focus.alerts, key=lambda alert: alert.subject.kind != "anomaly")
    alerts.sort(key=lambda alert: alert.subject.kind not in PAGING)
    return [_alert(focus, alert) for alert in alerts]


def _alert(focus: Focus, alert: Alert) -> Document:
    _, kind, name, direction = alert.subject
    return {
        "kind": kind,
        "class": name,
        "direction": direction,
        "segment": alert.segment,
        "since": focus.since(alert),
    }


def _versions(focus: Focus) -> list[Document]:
    return [
        {
            "name": version.name,
            "traffic": version.traffic,
            "shares": version.estimate.shares[WHOLE].tolist(),
            "intervals": None
            if (bounds := version.estimate.bounds) is None
            else bounds[WHOLE].tolist(),
        }
        for version in (focus.window.versions if focus.window and not focus.segment else ())
    ]


class _Move(NamedTuple):
    """A window's move from its baseline, in three parts that add up to it."""

    own: Floats
    """Of each segment's share, in the window's rows. It is NaN where that is not known."""
    mix: Floats
    unexplained: Floats
    """The whole stream is estimated by itself, and differs from its segments' mean by this."""

    @classmethod
    def of(cls, window: Figures) -> "_Move":
        traffic = window.weight[1:] / (window.weight[1:].sum() or 1)
        both = np.array([window.baseline, window.uncertainty.shares])
        is_known = ~np.isnan(both.sum(axis=0))
        shares = np.where(is_known, both, both[:, [WHOLE]])[:, 1:]
        own = comparison.parts(np.array([traffic, traffic]), shares).own * is_known[1:]
        mix = traffic @ shares[0] - both[0, WHOLE]
        unexplained = both[1, WHOLE] - both[0, WHOLE] - mix - own.sum(axis=0)
        return cls(np.where(is_known, np.vstack([own.sum(axis=0), own]), np.nan), mix, unexplained)


def whole_move(focus: Focus) -> Document | None:
    """Of the class that the cards name."""
    if not (focus.window and len(focus.window.segments) > 1):
        return None
    c = focus.order[0]
    own, mix, unexplained = _Move.of(focus.window)
    parts = {"own": own[WHOLE, c], "mix": mix[c], "unexplained": unexplained[c]}
    return None if isnan(own[WHOLE, c]) else {key: float(x) for key, x in parts.items()}


class SegmentRow(msgspec.Struct):
    """A line of the table of segments. One that is not in the window has no figures."""

    segment: SegmentKey
    alerts: list[tuple[str, str, str]]
    stopped: bool = False
    records: int | None = None
    class_name: str | None = msgspec.field(default=None, name="class")
    share: float | None = None
    baseline: float | None = None
    adds: float | None = None
    pooled: bool | None = None

    @property
    def rank(self) -> tuple[bool, bool, bool, float]:
        pages = any(kind in PAGING for kind, *_ in self.alerts)
        return not pages, not self.alerts, not self.stopped, -abs(self.adds or 0)


def segment_rows(
    focus: Focus, alerts: Iterable[Alert], absent: Iterable[SegmentKey] = ()
) -> list[SegmentRow]:
    """The table of the whole stream's segments. Each names the class of its alert, or else the one
    that has moved most. Those with alerts come first, and then those that add most to a move."""
    alerts = [alert for alert in without_mirrors(focus.plan, list(alerts)) if alert.segment]
    lines = {key: SegmentRow(key, [], stopped=True) for key in absent}
    for alert in sorted(alerts, key=lambda alert: alert.subject.kind != "shift"):
        line = lines.setdefault(alert.segment, SegmentRow(alert.segment, []))
        if alert.subject[1:] not in line.alerts:
            line.alerts.append(alert.subject[1:])
    if window := focus.window:
        shares = window.uncertainty.shares
        adds = _Move.of(window).own[:, focus.order[0]].tolist()
        most = np.abs(np.nan_to_num(shares - window.baseline)).argmax(axis=1)
        for row, key in enumerate(window.segments[1:], 1):
            line = lines.setdefault(key, SegmentRow(key, []))
            c = int(most[row]) if len(focus.classes) > 2 else focus.rare
            c = next((focus.classes.index(name) for _, name, _ in line.alerts if name), c)
            line.records = int(window.records[row])
            line.class_name = focus.classes[c]
            line.share = float(shares[row, c])
            line.baseline = float(window.baseline[row, c])
            line.adds = None if isnan(adds[row]) else adds[row]
            line.pooled = window.own_reference is None or not window.own_reference[row]
    return sorted(lines.values(), key=lambda line: line.rank)
