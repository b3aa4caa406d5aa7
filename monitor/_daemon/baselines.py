"""Accepts a new normal, or goes back on one."""

from collections.abc import Mapping
from logging import INFO

import numpy as np

from monitor._daemon.live import LiveStream
from monitor._engine.estimates import NO_METHOD
from monitor._errors import Refusal, listed
from monitor._logs import log
from monitor._plan import Plan
from monitor._records import clock
from monitor._records.batch import SegmentKey
from monitor._views.documents import Document


def accept(live: LiveStream, choice: Mapping[str, str], force: bool) -> Document:
    """The whole stream and all its segments, or only the segments that match ``choice``."""
    plan, window, last = live.plan, live.results().window, live.last_record or 0
    if window is None or clock.now() - last > plan.config.window.stale_after:
        raise Refusal(409, "this stream has no current window, so there is no mix to accept")
    step = window.step
    rows = [
        row
        for row, segment in enumerate(step.segments)
        if _matches(plan, segment, choice) and step.estimates.primary[row] != NO_METHOD
    ]
    if not rows:
        known = listed(map(plan.named, step.segments[1:]))
        others = f"; its segments are {known}" * bool(choice)
        raise Refusal(409, f"the latest window has no estimate to accept for that{others}")
    misfits = {alert.subject.slot for alert in window.alerts if alert.subject.kind == "misfit"}
    if misfits & set(step.slots[rows].tolist()) and not (force or plan.ranked[0] == "audited"):
        raise Refusal(409, "misfit is firing, so the estimate may be wrong; `force` accepts it")
    alerts = live.stream.engine.alerts
    alerts.accept(step, np.array(rows))
    live.edited()
    mixes = alerts.baselines.shares(step.slots[rows]).tolist()
    accepted = [
        {
            "segment": plan.named(step.segments[row]),
            "baseline": dict(zip(plan.model.classes, mix, strict=True)),
        }
        for row, mix in zip(rows, mixes, strict=True)
    ]
    message = "the current mix is now the baseline"
    log(INFO, "baseline_accepted", message, stream=plan.name, segment=dict(choice))
    return {"baselines": accepted}


def reset(live: LiveStream, choice: Mapping[str, str]) -> Document:
    engine = live.stream.engine
    slots = [s for s, segment in engine.slots.keys.items() if _matches(live.plan, segment, choice)]
    engine.alerts.reset(slots)
    waiting = engine.alerts.baselines.waiting
    for segment in [segment for segment in waiting if _matches(live.plan, segment, choice)]:
        del waiting[segment]
    live.edited()
    message = "the baseline is the config's again"
    log(INFO, "baseline_reset", message, stream=live.plan.name, segment=dict(choice))
    return {"reset": len(slots)}


def _matches(plan: Plan, segment: SegmentKey, choice: Mapping[str, str]) -> bool:
    if unknown := choice.keys() - set(plan.config.segment_by):
        raise Refusal(400, f"this stream is not segmented by {listed(sorted(unknown))}")
    return choice.items() <= plan.named(segment).items()
