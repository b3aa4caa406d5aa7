"""The cards and tables that the status page and the report both draw."""

from collections.abc import Iterable, Mapping
from math import isnan
from typing import NamedTuple

import numpy as np

from mlquantify import comparison
from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._base.clock import format_duration
from monitor._base.shares import share_text
from monitor._data.batch import SegmentKey
from monitor._engine.history import CURVES, POINT_HEAD
from monitor._engine.incidents.describing import PAGING, without_mirrors
from monitor._engine.plan import Plan
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Document, Window
from monitor._model.methods import TEXTBOOK
from monitor._outputs.pages.charts import series
from monitor._outputs.pages.findings import Finding, verdicts, worst_first
from monitor._outputs.pages.scene import Scene
from monitor._snapshot import Snapshot

_UNLISTED_SHOWN = 20


def busiest(reviewers: Mapping[str, Document]) -> dict[str, Document]:
    """Those that are listed, and a few of the others."""
    listed = {name: own for name, own in reviewers.items() if own["backlog"] is not None}
    others = sorted(reviewers.keys() - listed.keys(), key=lambda x: (-reviewers[x]["answers"], x))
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
        "reviewers": [own | {"name": name} for name, own in busiest(snapshot.reviewers).items()],
    }


def about_scene(
    scene: Scene, findings: list[Finding], points: Floats, remark: str, is_current: bool = True
) -> Document:
    """The last of its ``points`` is of its window. The ``remark`` ends the card of the share."""
    found = verdicts(findings)
    window = scene.window
    return {
        "segment": scene.segment,
        "state": found["state"].document(),
        "notices": [f.document() for f in worst_first(findings) if f.entry.question == "state"],
        "cards": [
            _share_card(scene, findings, remark, is_current),
            found["moved"].document(),
            found["trusted"].document(),
        ],
        "order": scene.order,
        "primary": scene.primary,
        "textbook": window and _textbook(window),
        "evidence": scene.evidence,
        "latest": window
        and scene.row is not None
        and {"records": window.records[scene.row].item(), "end": scene.position(window.end)},
        "shares": _classes(scene, points),
        "series": series(points),
        "alerts": alert_rows(scene),
        "versions": _versions(scene),
    }


def _textbook(window: Window) -> str | None:
    solved = (key for key, own in window.estimates.items() if own.solved[WHOLE])
    return min(set(solved).intersection(TEXTBOOK), key=TEXTBOOK.index, default=None)


def _share_card(scene: Scene, findings: list[Finding], remark: str, is_current: bool) -> Document:
    if not (scene.window and scene.primary):
        return {
            "tone": "unknown",
            "title": "No estimate",
            "text": "There is no current window with enough records.",
        }
    c = scene.order[0]
    share, lower, upper, _ = scene.figures[:, c]
    evidence = scene.evidence_by_class.get(scene.classes[c], scene.evidence)
    if isnan(share):
        why = f"Too few records have every label's score for “{scene.classes[c]}”."
        return {"tone": "unknown", "title": "No estimate", "text": why}
    naive = scene.window.estimates.get("cc")
    what = "with any label" if scene.classes[c] == ANY else f"“{scene.classes[c]}”"
    title = f"{share_text(share)} {what}"
    text = [f"By {scene.plan.config.weight_by}."] if scene.plan.config.weight_by else []
    if any(finding.name == "doubted" for finding in findings):
        text.append("The scores have changed, so this may be far off.")
    elif evidence == "uncorrected":
        text.append("It is uncorrected, so it may be far off.")
    elif not isnan(lower):
        text.append(
            f"Between {share_text(lower)} and {share_text(upper)}, with "
            f"{100 * scene.plan.config.confidence:g}% confidence."
        )
    if naive and naive.solved[scene.row]:
        text.append(
            f"Counting the classifier's answers gives "
            f"{share_text(float(naive.shares[scene.row, c]))}."
        )
    if c and scene.classes[0] == ANY and not isnan(some := scene.figures[0, 0]):
        text.append(f"The share with any label is {share_text(some)}.")
    if remark:
        text.append(remark)
    if not is_current:
        text.insert(0, f"As of {scene.position(scene.window.end)}.")
    is_rough = any(f.name in ("doubted", "wide", "anomaly") for f in findings)
    is_rough |= evidence == "uncorrected"
    prefix = "It was " if not is_current else "Perhaps " * is_rough
    return {"tone": "warn" if prefix else "plain", "title": prefix + title, "text": " ".join(text)}


def _classes(scene: Scene, latest: Floats) -> list[Document]:
    if not (scene.window and scene.primary):
        return []
    curves = latest[-1, len(POINT_HEAD) :].reshape(len(CURVES), -1)
    own = [alert.subject for alert in scene.all_alerts if alert.segment == scene.segment]
    return [
        dict(zip(CURVES, curves[:, c].tolist(), strict=True))
        | {
            "name": scene.classes[c],
            "evidence": scene.evidence_by_class.get(scene.classes[c]),
            "alerts": [[s.kind, s.direction] for s in own if s.class_name == scene.classes[c]],
        }
        for c in scene.order
    ]


def alert_rows(scene: Scene) -> list[Document]:
    """Those that page come first, and an anomaly before the shifts that may be its doing."""
    alerts = sorted(scene.alerts, key=lambda alert: alert.subject.kind != "anomaly")
    alerts.sort(key=lambda alert: alert.subject.kind not in PAGING)
    return [_alert(scene, alert) for alert in alerts]


def _alert(scene: Scene, alert: Alert) -> Document:
    _, kind, name, direction = alert.subject
    return {
        "kind": kind,
        "class": name,
        "direction": direction,
        "segment": alert.segment,
        "since": scene.since(alert),
    }


def _versions(scene: Scene) -> list[Document]:
    return [
        {
            "name": name,
            "traffic": part,
            "shares": own.shares[WHOLE].tolist(),
            "intervals": None if own.bounds is None else own.bounds[WHOLE].tolist(),
        }
        for name, part, own in (
            scene.window.versions() if scene.window and not scene.segment else ()
        )
    ]


class _Move(NamedTuple):
    """A window's move from its baseline, in three parts that add up to it."""

    own: Floats
    """Of each segment's share, in the window's rows. It is NaN where that is not known."""
    mix: Floats
    unexplained: Floats
    """The whole stream is estimated by itself, and differs from its segments' mean by this."""

    @classmethod
    def of(cls, window: Window) -> "_Move":
        traffic = window.weight[1:] / (window.weight[1:].sum() or 1)
        both = np.array([window.baseline, window.uncertainty.shares])
        is_known = ~np.isnan(both.sum(axis=0))
        shares = np.where(is_known, both, both[:, [WHOLE]])[:, 1:]
        own = comparison.parts(np.array([traffic, traffic]), shares).own * is_known[1:]
        mix = traffic @ shares[0] - both[0, WHOLE]
        unexplained = both[1, WHOLE] - both[0, WHOLE] - mix - own.sum(axis=0)
        return cls(np.where(is_known, np.vstack([own.sum(axis=0), own]), np.nan), mix, unexplained)


def whole_move(scene: Scene) -> Document | None:
    """Of the class that the cards name."""
    if not (scene.window and len(scene.window.segments) > 1):
        return None
    c = scene.order[0]
    own, mix, unexplained = _Move.of(scene.window)
    found = {"own": own[WHOLE, c], "mix": mix[c], "unexplained": unexplained[c]}
    return None if isnan(own[WHOLE, c]) else {key: float(x) for key, x in found.items()}


def segment_rows(
    scene: Scene, alerts: Iterable[Alert], absent: Iterable[SegmentKey] = ()
) -> list[Document]:
    """For the whole stream's scene. Each segment names the class of its alert, or else the one
    that has moved most. Those with alerts come first, and then those that add most to a move."""
    alerts = [alert for alert in without_mirrors(scene.plan, list(alerts)) if alert.segment]
    found: dict[SegmentKey, Document] = {
        key: {"segment": key, "alerts": [], "stopped": True} for key in absent
    }
    for alert in sorted(alerts, key=lambda alert: alert.subject.kind != "shift"):
        own = found.setdefault(alert.segment, {"segment": alert.segment, "alerts": []})["alerts"]
        own += [list(alert.subject[1:])] * (list(alert.subject[1:]) not in own)
    if window := scene.window:
        shares = window.uncertainty.shares
        baseline = window.baseline
        moves = shares - baseline
        adds = _Move.of(window).own[:, scene.order[0]].tolist()
        most = (
            np.abs(np.nan_to_num(moves)).argmax(axis=1)
            if len(scene.classes) > 2
            else [scene.rare] * len(adds)
        )
        for row, key in enumerate(window.segments[1:], 1):
            entry = found.setdefault(key, {"segment": key, "alerts": []})
            named = [name for _, name, _ in entry["alerts"] if name]
            c = scene.classes.index(named[0]) if named else int(most[row])
            entry |= {
                "records": int(window.records[row]),
                "class": scene.classes[c],
                "share": float(shares[row, c]),
                "baseline": float(baseline[row, c]),
                "adds": None if isnan(adds[row]) else adds[row],
                "pooled": not (window.references and window.references[row]),
            }

    def rank(entry: Document) -> tuple[bool, bool, bool, float]:
        pages = any(kind in PAGING for kind, *_ in entry["alerts"])
        return not pages, not entry["alerts"], "stopped" not in entry, -abs(entry.get("adds") or 0)

    return sorted(found.values(), key=rank)
