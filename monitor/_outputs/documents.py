"""Figures, alerts and the rest as JSON. No other code of ours reads these documents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from math import isfinite, isnan
from typing import Any

import numpy as np

from mlquantify.audit import Quality
from mlquantify.typing import Floats, Ints
from monitor._alerts.accepting import BaselineChange, ReplicaOutcome
from monitor._base.clock import rfc3339
from monitor._data.alerts import Alert, AnomalyFacts, ChangeFacts, Incident, Moment, ShiftFacts
from monitor._data.answers import ReviewerFigures
from monitor._data.batch import SegmentKey
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Side
from monitor._data.evidence import EVIDENCE
from monitor._data.figures import Figures, Labelling, PartFigures, PeriodFacts, VersionFigures
from monitor._data.rows import WHOLE, RowIndex
from monitor._outputs import wording
from monitor._outputs.comparison_words import comparison_notes
from monitor._periods.calendar import date_of
from monitor._periods.reading import PeriodReader
from monitor._plan.plan import Plan

Document = dict[str, Any]


def figure_documents(figures: Figures, rows: Iterable[int] | None = None) -> list[Document]:
    """A window or a period: a document for the whole stream, and then one for each segment."""
    if not figures.is_shown:
        return []
    classes = figures.classes
    alerts = defaultdict[SegmentKey, list[Document]](list)
    for alert in figures.alerts:
        alerts[alert.segment].append(alert_document(alert))
    methods = [
        (
            key,
            x.records.tolist(),
            x.shares.tolist(),
            None if x.bounds is None else x.bounds.tolist(),
        )
        for key, x in figures.estimates.items()
    ]
    names = [*figures.estimates, None]
    primaries = figures.primary.tolist()
    evidence = figures.evidence.tolist()
    records = figures.records.tolist()
    weights = figures.weight.tolist()
    baselines = figures.baseline.tolist()
    covers = figures.covers.tolist()
    scores = {kind: values.tolist() for kind, values in figures.scores.items()}
    documents = []
    for row in figures.in_order() if rows is None else rows:
        estimates = {}
        intervals = {}
        method_records = {}
        for key, counts, shares, bounds in methods:
            if solved := known(classes, shares[row]):
                estimates[key] = solved
                if bounds:
                    pairs = zip(classes, bounds[row], strict=True)
                    intervals[key] = {name: ends for name, ends in pairs if not isnan(ends[0])}
            if counts[row]:
                method_records[key] = round(counts[row])
        primary = names[primaries[row]]
        document = {
            "stream": figures.stream,
            "segment": figures.named(row),
            "start": figures.start,
            "end": figures.end,
            "records": int(records[row]),
            "primary": primary,
            "evidence": EVIDENCE[evidence[row]],
            "estimates": estimates,
            "intervals": intervals,
            "counts": primary and _counts(estimates[primary], intervals.get(primary), weights[row]),
            "method_records": method_records,
            "baseline": known(classes, baselines[row]) or None,
            **{kind: None if isnan(x[row]) else x[row] for kind, x in scores.items()},
            "alerts": alerts.get(figures.segments[row], []),
        }
        if figures.is_by_amount:
            document["weight"] = weights[row]
        if covers[row] < 1:
            document["covers"] = covers[row]
        _add_qualifiers(document, figures, row)
        if figures.period:
            _add_period(document, figures, figures.period, row)
        documents.append(document)
    return documents


def _counts(shares: Mapping[str, float], bounds: Document | None, weight: float) -> Document:
    """An estimate and its bounds, in records or in weight."""
    return {
        name: [x and x * weight for x in (share, *(bounds or {}).get(name, (None, None)))]
        for name, share in shares.items()
    }


def _add_qualifiers(document: Document, figures: Figures, row: int) -> None:
    if figures.unanswered is not None:
        document["unanswered"] = float(figures.unanswered[row])
    if by_class := figures.evidence_by_class(row):
        document["evidence_by_class"] = by_class
    if row == WHOLE and figures.rejected:
        document["rejected"] = figures.rejected
        document["rejections_matter"] = figures.rejections_matter()
    if row == WHOLE and figures.versions:
        document["versions"] = {x.name: _version(figures.classes, x) for x in figures.versions}
    if row != WHOLE and figures.own_reference is not None:
        document["own_reference"] = bool(figures.own_reference[row])
    if figures.truth and figures.truth.labels[row] > 0:
        document["truth"] = known(figures.classes, figures.truth.shares[row].tolist())
    if figures.is_partial:
        document["partial"] = True


def _version(classes: Sequence[str], version: VersionFigures) -> Document:
    estimate = version.estimate
    shares = known(classes, estimate.shares[WHOLE].tolist())
    bounds = None if estimate.bounds is None else _by_class(classes, estimate.bounds[WHOLE])
    return {
        "traffic": version.traffic,
        "estimate": shares or None,
        "interval": {name: bounds[name] for name in shares} if shares and bounds else None,
    }


def _add_period(document: Document, figures: Figures, period: PeriodFacts, row: int) -> None:
    classes = figures.classes
    document |= {
        "period": period.kind,
        "timezone": period.timezone,
        "open": period.is_open,
        "final": period.is_final,
        "revision": period.revision,
        "model": period.models,
        "days": period.days,
        "labels": round(period.labels[row]),
        "chosen": round(period.chosen[row]),
    }
    if row == WHOLE:
        document["left_out"] = dict(period.left_out)
    if period.missing is not None:
        document["missing_part"] = _by_class(classes, period.missing)
    if period.recomputed:
        document["recomputed"] = [
            {"at": rfc3339(time), "was_final": was_final} for time, was_final in period.recomputed
        ]
    if period.parts:
        document["parts"] = [_part(part, row) for part in period.parts if part.rows[row] >= 0]
    if period.judged is not None:
        document["judged"], document["judged_unsure"] = map(round, period.judged[row])
    if period.skipped is not None:
        unsure, gone = map(round, period.skipped[row])
        document["skipped"] = {"unsure": unsure, "gone": gone}
    if period.skips and not isnan(part := float(period.skips.part[row])):
        ranges = _by_class(classes, period.skips.ranges[row])
        document["skipped_part"] = part
        document["range"] = {name: ends for name, ends in ranges.items() if not isnan(ends[0])}
        document["skips_matter"] = period.skips_matter(row)
    if period.labelling and period.labelling.is_used[row].any():
        problems = np.flatnonzero(period.labelling.is_used[row]).tolist()
        each = {
            figures.index.names[x]: _labelling(figures.index, period.labelling, row, x)
            for x in problems
        }
        document["labelling"] = each if figures.index.is_multi_label else each[""]
    if period.quality is not None and period.has_quality[row].any():
        triples = compress(_by_class(classes, period.quality[row]).items(), period.has_quality[row])
        document["quality"] = {name: quality_document(of_class) for name, of_class in triples}
    if period.labels_biased:
        document["labels_biased"] = True


def _part(part: PartFigures, row: int) -> Document:
    (document,) = figure_documents(part.figures, [int(part.rows[row])])
    assert part.figures.period
    kept = ("records", "primary", "evidence", "estimates", "intervals", "labels", "labelling")
    about = {"classes": list(part.figures.classes), "weight_by": part.figures.period.weight_by}
    shown = {key: document[key] for key in kept if key in document}
    return about | {"traffic": float(part.weights[row])} | shown


def quality_document(triples: list[list[float]]) -> Document:
    return {
        key: None if isnan(x[0]) else x for key, x in zip(Quality._fields, triples, strict=True)
    }


def _labelling(index: RowIndex, labelling: Labelling, row: int, problem: int) -> Document:
    classes = index.classes_of(problem)
    reached = float(labelling.reached[row, problem])
    document = {
        "reached": reached,
        "mean_scores": _by_class(classes, labelling.mean_scores[row, problem]),
    }
    if reached < 1:
        document["rest"] = _by_class(classes, labelling.rest[row, problem])
    if trust := known(classes, labelling.trust[row, problem].tolist()):
        document["trust"] = trust
    if labelling.allowance[row, problem].any():
        document["allowance"] = _by_class(classes, labelling.allowance[row, problem])
    factors = labelling.factors[problem]
    by_day: dict[str, Mapping[int, Any]] = {
        "expansions": factors.expansions,
        "judged_expansions": factors.judged_expansions,
        "lines": {day: _by_class(classes, line) for day, line in factors.lines.items()},
    }
    for key, values in by_day.items():
        if values and row == WHOLE:
            document[key] = {str(date_of(day)): value for day, value in values.items()}
    return document


def period_documents(reader: PeriodReader, days: range | None = None) -> list[Document]:
    """All the periods that the stream keeps, or those that start on these days."""
    chosen = reader.chosen(reader.plan.config.periods, days=days)
    return [x for kind, span in chosen for x in figure_documents(reader.figures(kind, span))]


def comparison_document(result: Comparison) -> Document:
    classes = result.classes
    ratios = _by_class(classes, result.ratio).items()
    document = {
        "a": _side(result.a),
        "b": _side(result.b),
        "difference": _by_class(classes, result.difference),
        "ratio": {name: [x if isfinite(x) else None for x in triple] for name, triple in ratios},
        "changed": _directions(classes, result.changed),
        "overlap": result.overlap,
        "model_changed": result.model_changed,
    }
    if parts := result.parts:
        document["parts"] = [
            {
                "segment": dict(zip(parts.fields, segment, strict=True)),
                "traffic": parts.traffic[i].tolist(),
                "shares": {name: parts.shares_of(i, c) for c, name in enumerate(classes)},
                "own": _by_class(classes, parts.own[i]),
                "mix": _by_class(classes, parts.mix[i]),
                "changed": _directions(classes, parts.changed[i]),
            }
            for i, segment in enumerate(parts.segments)
        ]
        document["mix"] = _by_class(classes, parts.total_mix)
    return document | {"notes": comparison_notes(result, classes)}


def _side(side: Side) -> Document:
    (document,) = figure_documents(side.figures, [side.row])
    if side.version:
        document |= {"segment": {}, "model": side.models, "model_version": side.version}
    return document


def _directions(classes: Sequence[str], changed: Ints) -> Document:
    return dict(zip(classes, map(DIRECTION_NAMES.get, changed.tolist()), strict=True))


def alert_document(alert: Alert, plan: Plan | None = None) -> Document:
    """With a ``plan``, it names its segment."""
    _, kind, name, direction = alert.subject

    def position(end: int) -> int | str:
        return rfc3339(end) if alert.is_time else end

    document: Document = {"kind": kind, "method": alert.method}
    document |= {key: x for key, x in (("class", name), ("direction", direction)) if x}
    document["since"] = position(alert.fired.end) if alert.fired.end else None
    match alert.facts:
        case ShiftFacts(share, causes=causes):
            interval = None if isnan(share.lower) else [share.lower, share.upper]
            document |= {"estimate": share.estimate, "interval": interval}
            document |= {"baseline": share.baseline, "segments": causes}
        case ChangeFacts(onset, size, moves=moves):
            document |= {"onset": position(onset), "size": size}
            document |= {"versions": moves} if moves else {}
        case AnomalyFacts(sign, version):
            document |= {"sign": sign} | ({"version": version} if version else {})
    if alert.ending:
        document["ending"] = alert.ending
    document["message"] = wording.message(alert)
    return document | {"segment": plan.named(alert.segment)} if plan else document


def incident_document(incident: Incident, by_clock: bool = True) -> Document:
    """Unless it goes ``by_clock``, its moments are numbers of records."""

    def moment(at: Moment) -> str | int:
        return rfc3339(at.time) if by_clock else at.end

    return {
        "kind": incident.kind,
        "class": incident.class_name,
        "direction": incident.direction or None,
        "segment": incident.named(incident.segment),
        "segments": list(map(incident.named, incident.segments)),
        "traffic": [
            {"segment": incident.named(move.segment), "usual": move.usual, "now": move.now}
            for move in incident.traffic
        ],
        "version": incident.version or None,
        "start": moment(incident.start),
        "then": incident.then and incident.then.known(),
        "now": incident.now and incident.now.known(),
        "end": incident.end and moment(incident.end),
        "ending": incident.ending,
        "summary": wording.summary(incident, by_clock),
    }


def baseline_document(
    change: BaselineChange, plan: Plan, replicas: Sequence[ReplicaOutcome] = ()
) -> Document:
    effects = {
        "ended": [incident_document(incident) for incident in change.ended],
        "remaining": [incident_document(incident) for incident in change.remaining],
        "replicas": list(map(vars, replicas)),
    }
    if change.reset is not None:
        return {"reset": change.reset, **effects}
    baselines = [
        {"segment": plan.named(segment), "baseline": known(plan.model.classes, mix.tolist())}
        for segment, mix in change.baselines
    ]
    return {"baselines": baselines, "learning": list(map(plan.named, change.learning)), **effects}


def reviewer_document(reviewer: ReviewerFigures) -> Document:
    return {
        "answers": reviewer.answers,
        "skipped": {"unsure": reviewer.unsure, "gone": reviewer.gone},
        "checked": reviewer.checked,
        "error_rates": reviewer.error_rates,
        "gold": reviewer.is_gold,
        "backlog": reviewer.backlog,
    }


def known(classes: Sequence[str], shares: Sequence[float]) -> dict[str, float]:
    """Shares by class, without those that are NaN."""
    return {name: share for name, share in zip(classes, shares, strict=True) if share == share}


def _by_class(classes: Sequence[str], values: Floats) -> Document:
    return dict(zip(classes, values.tolist(), strict=True))
