"""The cards and tables that the status page and the report both draw."""

from collections.abc import Mapping
from math import isnan

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._alerts import PAGING
from monitor._base.clock import format_duration
from monitor._base.shares import share_text
from monitor._data.alerts import Alert
from monitor._data.answers import ReviewerFigures
from monitor._data.figures import Figures
from monitor._data.names import without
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
_RATES_SHOWN = 4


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
        "window": str(config.window) if config.has_windows else None,
        "is_time": config.window.size.is_time,
        "confidence": config.confidence,
        "segment_by": config.segment_by,
        "season": config.alerts.season and format_duration(config.alerts.season),
        "accepted": counters.accepted,
        "rejected": counters.rejected,
        "labels": counters.labels_used if config.audit else None,
        "review": {**counters.reviews, "backlog": counters.backlog} if has_review else None,
        "is_multi_label": plan.index.is_multi_label,
        "reviewers": [
            reviewer_document(x) | {"name": name, "errors": _errors(plan, x)}
            for name, x in busiest(snapshot.reviewers).items()
        ],
    }


def _errors(plan: Plan, reviewer: ReviewerFigures) -> list[Document]:
    """A reviewer's error rates of each kind, highest first, with the worst few marked."""
    classes = plan.model.classes
    kinds = {"wrong on": {name: name for name in classes}}
    if plan.index.is_multi_label:
        kinds = {"misses": kinds["wrong on"], "wrongly gives": {without(x): x for x in classes}}
    rates = reviewer.error_rates
    errors = []
    for kind, names in kinds.items():
        known = sorted((x for x in names if x in rates), key=lambda x: -rates[x][0])
        for rank, truth in enumerate(known):
            is_worst = rank < _RATES_SHOWN // len(kinds)
            errors.append(
                {"kind": kind, "class": names[truth], "rate": rates[truth], "is_worst": is_worst}
            )
    return errors


def about_focus(
    focus: Focus, findings: list[Finding], points: Floats, remark: str, age: str = ""
) -> Document:
    """Its cards and tables. The last of its ``points`` is of its window, and the ``remark`` ends
    the card of the share. The ``age`` is given for a window that is not current."""
    worst = worst_by_question(findings)
    window = focus.window
    return {
        "segment": focus.segment,
        "state": worst["state"].document(),
        "notices": [f.document() for f in worst_first(findings) if f.entry.question == "state"],
        "cards": [
            _share_card(focus, findings, remark, age),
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
        "shares": _classes(focus, points, age),
        "series": series(points),
        "alerts": alert_rows(focus),
        "versions": _versions(focus),
    }


def _textbook(window: Figures) -> str | None:
    solved = (key for key, estimate in window.estimates.items() if estimate.solved[WHOLE])
    return min(set(solved).intersection(TEXTBOOK), key=TEXTBOOK.index, default=None)


def _share_card(focus: Focus, findings: list[Finding], remark: str, age: str) -> Document:
    c = focus.order[0]
    figure = focus.figure(c, age)
    if not (focus.window and figure):
        why = "There is no current window with enough records."
        return {"tone": "unknown", "title": "No estimate", "text": why}
    if isnan(figure.share):
        why = f"Too few records have every label's score for “{focus.classes[c]}”."
        return {"tone": "unknown", "title": "No estimate", "text": why}
    config = focus.plan.config
    naive = focus.window.estimates.get("cc")
    what = "with any label" if focus.classes[c] == ANY else f"“{focus.classes[c]}”"
    text = [f"As of {focus.position(focus.window.moment.end)}."] if age else []
    if config.weight_by:
        text.append(f"By {config.weight_by}.")
    if any(finding.name == "doubted" for finding in findings):
        text.append("The scores have changed, so this may be far off.")
    elif figure.interval:
        lower, upper = map(share_text, figure.interval)
        text.append(f"Between {lower} and {upper}, with {100 * config.confidence:g}% confidence.")
    text += [qualifier.text for qualifier in figure.qualifiers]
    if naive and naive.solved[focus.row]:
        text.append(
            f"Counting the classifier's answers gives "
            f"{share_text(float(naive.shares[focus.row, c]))}."
        )
    if c and focus.classes[0] == ANY and not isnan(some := focus.headline[0, 0]):
        text.append(f"The share with any label is {share_text(some)}.")
    if remark:
        text.append(remark)
    is_rough = any(f.name in ("doubted", "wide", "anomaly") for f in findings)
    is_rough |= figure.evidence == "uncorrected"
    prefix = "It was " if age else "Perhaps " if is_rough else ""
    return {
        "tone": "warn" if prefix else "plain",
        "title": f"{prefix}{share_text(figure.share)} {what}",
        "text": " ".join(text),
        "figure": figure,
    }


def _classes(focus: Focus, latest: Floats, age: str) -> list[Document]:
    if not (focus.window and focus.primary):
        return []
    curves = latest[-1, len(POINT_HEAD) :].reshape(len(CURVES), -1)
    subjects = [
        alert.subject
        for alert in focus.all_alerts
        if alert.segment == focus.segment and not focus.has_lapsed(alert)
    ]
    return [
        dict(zip(CURVES, curves[:, c].tolist(), strict=True))
        | {
            "name": focus.classes[c],
            "figure": focus.figure(c, age),
            "alerts": [[s.kind, s.direction] for s in subjects if s.class_name == focus.classes[c]],
        }
        for c in focus.order
    ]


def alert_rows(focus: Focus) -> list[Document]:
    """Those that page come first, and an anomaly before the shifts that may be its doing."""
    firing = (alert for alert in focus.alerts if not focus.has_lapsed(alert))
    alerts = sorted(firing, key=lambda alert: alert.subject.kind != "anomaly")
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
