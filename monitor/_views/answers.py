"""Has the mix moved, and can the estimate be trusted? Each answer is the worst of its findings."""

from collections.abc import Iterator

import numpy as np

from monitor._engine.alerts import alert_settings
from monitor._engine.baselines import Tolerances
from monitor._engine.estimates import EVIDENCE
from monitor._engine.windows import Alert, Window, share_text
from monitor._model.methods import AUDITED, BLEND, RECIPES
from monitor._views.findings import Finding
from monitor._views.scene import Scene, counted

_FACTOR = 2
"""A class that has grown or shrunk this many times has moved, whatever the tolerance. And to be
steady, its interval must lie within this many tolerances."""
_WIDE, _LABELS_GAP, _NAMED = 0.3, 0.05, 3
_NEEDS_ESTIMATE = "That needs a current estimate."


def alerts_fired(scene: Scene) -> Iterator[Finding]:
    """These hold whether or not there is an estimate."""
    if shifts := scene.firing("shift"):
        lead, classes = shifts[0], {a.subject.class_name for a in shifts}
        _, _, name, direction = lead.subject
        text = f"It fired at {scene.since(lead)}. {first_sentence(lead)}"
        text += f" {len(classes)} classes have moved in all." * (len(classes) > 2)
        own = lead.segment == scene.segment
        headline = f"“{name}” is {direction}" if own else f"A shift{spread(scene, shifts)}"
        yield Finding("shift", text + also(shifts[0], shifts), headline)
    if faults := scene.firing("anomaly"):
        yield Finding(
            "anomaly",
            f"It fired at {scene.since(faults[0])}. {faults[0].message}{also(faults[0], faults)}",
            f"An anomaly{spread(scene, faults)}",
        )
    if misfits := scene.firing("misfit"):
        text = (
            f"No class mix explains the scores{scene.place(misfits[0].segment)}, since "
            f"{scene.since(misfits[0])}.{also(misfits[0], misfits)}"
        )
        if _rest_on_labels(scene.window, misfits):
            yield Finding("drifted", f"{text} True labels make up for that.")
        else:
            yield Finding(
                "misfit",
                f"{text} True labels, or a refit, would help.",
                f"The scores have drifted{spread(scene, misfits)}",
            )
    if changes := scene.firing("change"):
        new = max(changes, key=lambda alert: alert.began)
        _, _, name, direction = new.subject
        yield Finding(
            "change",
            (
                f"“{name}” moved {direction} by about {100 * abs(new.details['size']):.2g} "
                f"points{scene.place(new.segment)}, at {scene.since(new)}."
            ),
        )


def first_sentence(alert: Alert) -> str:
    return f"{alert.message.partition('. ')[0]}."


def spread(scene: Scene, alerts: list[Alert]) -> str:
    segments = {alert.segment for alert in alerts}
    return "" if scene.segment in segments else f" in {counted(len(segments), 'segment')}"


def also(lead: Alert, alerts: list[Alert]) -> str:
    others = sorted({alert.segment for alert in alerts} - {lead.segment})
    names = [" / ".join(key) or "the whole stream" for key in others]
    more = f" and {counted(len(names) - _NAMED, 'more segment')}" * (len(names) > _NAMED)
    return f" So too in {', '.join(names[:_NAMED])}{more}." if names else ""


def _rest_on_labels(window: Window | None, alerts: list[Alert]) -> bool:
    rows = zip(window.segments, window.evidence.tolist(), strict=True) if window else ()
    return {a.segment for a in alerts} <= {
        key for key, found in rows if EVIDENCE[found] == "labels"
    }


def unknown(why: str = _NEEDS_ESTIMATE, headline: str = "") -> list[Finding]:
    return [Finding(name, why, headline) for name in ("move_unknown", "trust_unknown")]


def is_doubted(scene: Scene) -> bool:
    return scene.evidence == "drifted" and scene.primary not in (BLEND, AUDITED)


def moved(scene: Scene, window: Window) -> Iterator[Finding]:
    config, (_, lower, upper, baseline) = scene.plan.config, scene.figures
    if is_doubted(scene):
        yield Finding(
            "confounded", "Until the scores fit again, this method cannot tell.", "Hard to say"
        )
    if "shift" not in alert_settings(config.alerts).kinds:
        yield Finding("unwatched", "This stream's shift alerts are turned off.")
    if np.isnan(baseline[0]):
        yield Finding("learning", "The usual mix is still being learnt from the stream.")
        return
    tolerances = Tolerances(scene.plan.model.schema, config.alerts)
    yield from _moving(scene, window, tolerances)
    reach = np.column_stack([upper - baseline, baseline - lower])
    open_ = ((reach > _FACTOR * tolerances.around(baseline)) & tolerances.watched).any(axis=1)
    for c in [c for c in scene.order if open_[c]][:1]:
        yield Finding(
            "unsure",
            (
                f"No alert is firing, but “{scene.classes[c]}” may be anywhere from "
                f"{_span(scene, c)}, against a baseline of {share_text(baseline[c])}."
            ),
        )
    yield Finding("steady", "Every class is near its baseline, and no shift alert is firing.")


def _moving(scene: Scene, window: Window, tolerances: Tolerances) -> Iterator[Finding]:
    """A move that is real and large, but which the alerts have not confirmed or do not look for."""
    rows = np.array([scene.row]) if scene.segment else np.arange(len(window.segments))
    shares, baseline = window.uncertainty.shares[rows], window.baseline[rows].clip(0, 1)
    moves = np.stack([shares - baseline, baseline - shares], axis=-1)
    factors = baseline[..., None] * [_FACTOR - 1, 1 - 1 / _FACTOR]
    large = (moves > np.minimum(tolerances.around(baseline), factors)) & tolerances.watched
    if not (at := large.any(axis=(1, 2))).any():
        return
    rows, shares, baseline, large = rows[at], shares[at], baseline[at], large[at]
    # Many classes and segments are looked at together, so each must be that much surer.
    looks = len(scene.classes) * len(window.segments)
    lower, upper = window.uncertainty[rows].interval(1 - (1 - scene.plan.config.confidence) / looks)
    real = (large & np.stack([lower > baseline, upper < baseline], axis=-1)).any(axis=2)
    sizes = real * np.abs(np.log((shares + 1e-6) / (baseline + 1e-6)))
    if real.any():
        i = int(real.any(axis=1).argmax())
        name, place = (
            scene.classes[c := int(sizes[i].argmax())],
            scene.place(window.segments[rows[i]]),
        )
        is_inside = abs(shares[i, c] - baseline[i, c]) <= tolerances.around(baseline[i])[c].max()
        why = (
            f"That is inside the tolerance of {tolerances.of_class[c]}; `catch: 2x` would "
            f"page for it."
            if is_inside
            else "No shift alert has confirmed that."
        )
        yield Finding(
            "moving",
            (
                f"“{name}”{place} is at {share_text(shares[i, c])}, against a baseline of "
                f"{share_text(baseline[i, c])}. {why}"
            ),
            f"“{name}” has moved, without an alert",
        )


def _span(scene: Scene, c: int) -> str:
    return " to ".join(map(share_text, scene.figures[1:3, c]))


def trusted(scene: Scene, window: Window, has_had_labels: bool) -> Iterator[Finding]:
    shares, lower, upper, _ = scene.figures
    if is_doubted(scene):
        yield Finding(
            "doubted",
            f"No class mix explains the scores, and {scene.primary} assumes that one does.",
        )
    if (
        has_had_labels
        and scene.primary in (BLEND, AUDITED)
        and scene.evidence != "labels"
        and not scene.segment
    ):
        yield Finding(
            "labels_stopped",
            "The estimate now rests on the scores, and on older labels as they fade.",
        )
    for c in [c for c in scene.order if upper[c] - lower[c] > _WIDE][:1]:
        yield Finding(
            "wide",
            (
                f"“{scene.classes[c]}” may be anywhere from {_span(scene, c)}. True labels, a "
                f"larger window or a larger reference would narrow that."
            ),
        )
    if window.rejections_matter():
        yield Finding(
            "rejections_matter",
            (
                f"{counted(window.rejected, 'record')} of this window could not be counted, "
                f"which is more than the interval allows for."
            ),
        )
    if AUDITED in window.estimates:
        audited = window.estimates[AUDITED].shares[scene.row]
        gaps = np.fmax(audited - np.fmax(upper, shares), np.fmin(lower, shares) - audited)
        for c in [c for c in scene.order if gaps[c] > _LABELS_GAP][:1]:
            yield Finding(
                "labels_disagree",
                (
                    f"They put “{scene.classes[c]}” at {share_text(audited[c])}, far from this "
                    f"estimate."
                ),
            )
    if not RECIPES[str(scene.primary)].corrects:
        yield Finding("uncorrected", "It is not corrected for the classifier's mistakes.")
    yield Finding(str(scene.evidence), _EVIDENCE[str(scene.evidence)])


_EVIDENCE = {
    "labels": "They are recent, so the estimate holds under any drift.",
    "scores": (
        "The scores look like a mix of the known classes. Some drift shows only in true labels."
    ),
    "drifted": (
        "The scores have drifted from the reference, so the interval is wider. True labels "
        "would narrow it."
    ),
    "unchecked": "The test needs the classifier's probabilities, and these records have none.",
}
