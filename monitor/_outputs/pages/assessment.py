"""Has the mix moved, and can the estimate be trusted? Each answer is the worst of its findings."""

from collections.abc import Iterator
from itertools import permutations, product

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Ints
from monitor._base.errors import counted, listed
from monitor._base.shares import points_text, share_text, span_text
from monitor._engine.alerts import alert_settings
from monitor._engine.alerts.baselines import SIGNS, Tolerances
from monitor._engine.estimate.evidence import EVIDENCE
from monitor._engine.tally.cells import WHOLE
from monitor._engine.windows import Alert, Window
from monitor._model.methods import AUDITED, BLEND, RECIPES
from monitor._outputs.pages.findings import Finding
from monitor._outputs.pages.scene import Scene

_FACTOR = 2
"""A class that has grown or shrunk this many times has moved, whatever the tolerance. And to be
steady, its interval must lie within this many tolerances."""
_WIDE = 0.3
_GAP = 0.05
_NAMED = 3
_CHANCE = 0.005
"""Of a move that is only noise, in one window, over all its classes and segments."""
_NEEDS_ESTIMATE = "That needs a current estimate."


def alerts_fired(scene: Scene) -> Iterator[Finding]:
    """These hold whether or not there is an estimate."""
    for incident in scene.incidents.values():
        yield Finding(incident.kind, incident.story(scene.plan), incident.headline())
    if misfits := scene.firing("misfit"):
        first = min(misfits, key=lambda alert: (bool(alert.segment), alert.began))
        text = (
            f"No class mix explains the scores{scene.place(first.segment)}, since "
            f"{scene.since(first)}.{_also(first, misfits)}"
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
        versions = listed(new.details.get("versions", ()))
        yield Finding(
            "change",
            f"“{name}” moved {direction} by about {points_text(new.details['size'])} "
            f"points{scene.place(new.segment)}, at {scene.since(new)}."
            + (f" That was seen in model version {versions}." if versions else ""),
        )


def spread(scene: Scene, alerts: list[Alert]) -> str:
    segments = {alert.segment for alert in alerts}
    return "" if scene.segment in segments else f" in {counted(len(segments), 'segment')}"


def _also(lead: Alert, alerts: list[Alert]) -> str:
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
    config = scene.plan.config
    baseline = scene.figures[3]
    tolerances = Tolerances(scene.plan.model.schema, config.alerts)
    if is_doubted(scene):
        yield Finding(
            "confounded", "Until the scores fit again, this method cannot tell.", "Hard to say"
        )
    if "shift" not in alert_settings(config.alerts).kinds or not tolerances.watched.any():
        yield Finding("unwatched", "This stream's shift alerts are turned off.")
    if np.isnan(window.watched.shares[scene.row, 0]):
        yield Finding(
            "learning",
            "Without a model, moves are judged only while labels keep coming.",
            "Not known yet",
        )
        return
    if np.isnan(baseline[0]):
        yield Finding("learning", "The usual mix is still being learnt from the stream.")
        return
    rows = np.array([scene.row]) if scene.segment else np.arange(len(window.segments))
    yield from _moving(scene, window, rows, tolerances)
    yield from _unsure(scene, window, rows, tolerances)
    yield Finding("steady", "Every class is near its baseline, and no shift alert is firing.")


def _moving(scene: Scene, window: Window, rows: Ints, tolerances: Tolerances) -> Iterator[Finding]:
    """A move that is real and large, but which the alerts have not confirmed or do not look for."""
    found = window.uncertainty[rows]
    baseline = window.baseline[rows].clip(0, 1)
    shares = found.shares
    allowed = tolerances.around(baseline)
    moves = (shares - baseline)[..., None] * SIGNS
    large = moves > np.minimum(allowed, baseline[..., None] * [_FACTOR - 1, 1 - 1 / _FACTOR])
    larger = np.maximum(shares, baseline)
    errors = np.sqrt(found.variance(larger) + larger * (1 - larger) / found.records)
    real = large & (moves > -ndtri(_CHANCE / shares.size) * errors[..., None])
    sizes = np.nan_to_num(np.abs(np.log((shares + 1e-6) / (baseline + 1e-6))))[..., None]
    for name, chosen in (("moving", real & tolerances.watched), ("unwatched", real)):
        if chosen.any():
            i = int(chosen.any(axis=(1, 2)).argmax())
            c, side = divmod(int((chosen[i] * sizes[i]).argmax()), 2)
            why = "No shift alert has confirmed that."
            if name == "unwatched":
                why = "Moves in that direction are not watched."
            elif moves[i, c, side] <= allowed[i, c, side]:
                why = (
                    f"That is inside the tolerance of {tolerances.of_class[c]}; a factor, as in "
                    f"`catch: 2x`, would page for it."
                )
            what = f"“{scene.classes[c]}”"
            place = scene.place(window.segments[rows[i]])
            text = (
                f"{what}{place} is at {share_text(shares[i, c])}, against a baseline of "
                f"{share_text(baseline[i, c])}. {why}"
            )
            yield Finding(name, text, f"{what} has moved, without an alert")
            return


def _unsure(scene: Scene, window: Window, rows: Ints, tolerances: Tolerances) -> Iterator[Finding]:
    baseline = window.baseline[rows]
    bounds = np.stack(
        window.uncertainty[rows].interval(scene.plan.config.confidence)[::-1], axis=-1
    )
    is_near = (bounds - baseline[..., None]) * SIGNS <= _FACTOR * tolerances.around(baseline)
    unsure = (~is_near & tolerances.watched).any(axis=2)
    if scene.evidence_by_class:  # a label may lack an estimate or a baseline by itself
        unsure &= ~np.isnan(baseline + bounds[..., 0])
    if unsure[0].any():
        c = next(c for c in scene.order if unsure[0, c])
        span = span_text(*bounds[0, c, ::-1])
        yield Finding(
            "unsure",
            (
                f"“{scene.classes[c]}” may be anywhere from {span}, against a baseline of "
                f"{share_text(baseline[0, c])}."
            ),
        )
    elif len(small := rows[unsure.any(axis=1)]):
        part = share_text(window.records[small].sum() / window.records[WHOLE])
        yield Finding(
            "unsure_segments",
            (
                f"The stream as a whole is near its baseline. Too little is known of "
                f"{counted(len(small), 'segment')}, with {part} of the records."
            ),
        )


def _span(scene: Scene, c: int) -> str:
    return span_text(*scene.figures[1:3, c])


def trusted(scene: Scene, window: Window, has_had_labels: bool) -> Iterator[Finding]:
    shares, lower, upper, _ = scene.figures
    if is_doubted(scene):
        yield Finding(
            "doubted",
            f"No class mix explains the scores, and {scene.primary} does not allow for that.",
            f"{scene.primary} no longer suits the scores",
        )
    if (
        has_had_labels
        and scene.primary in (BLEND, AUDITED)
        and scene.evidence not in ("labels", "uncorrected")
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
        for c in [c for c in scene.order if gaps[c] > _GAP][:1]:
            yield Finding(
                "labels_disagree",
                (
                    f"They put “{scene.classes[c]}” at {share_text(audited[c])}, far from this "
                    f"estimate."
                ),
            )
    yield from () if scene.segment else _disagreement(scene, window)
    if not RECIPES[str(scene.primary)].corrects:
        yield Finding("uncorrected", "It is not corrected for the classifier's mistakes.")
    elif raw := [x for x, own in scene.evidence_by_class.items() if own == "uncorrected"]:
        text = f"No reference or gold label corrects {listed(raw)}."
        yield Finding("uncorrected", text, f"{counted(len(raw), 'share')} uncorrected")
    elif scene.evidence == "uncorrected":
        yield Finding(
            "uncorrected",
            "It rests on fallible reviewers, or on old labels. Gold labels would correct it.",
            "Uncorrected",
        )
    if scene.evidence in _EVIDENCE:
        yield Finding(scene.evidence, _EVIDENCE[scene.evidence])


def _disagreement(scene: Scene, window: Window) -> Iterator[Finding]:
    """Between model versions, by more than their intervals and the split of the traffic allow."""
    known = [
        (
            name,
            own.shares[WHOLE],
            own.bounds[WHOLE] + np.array([-1, 1]) / np.sqrt(own.records[WHOLE]),
        )
        for name, _, own in window.versions()
        if own.solved[WHOLE] and own.bounds is not None and name in scene.plan.config.models
    ]
    for c, (higher, lower) in product(scene.order, permutations(known, 2)):
        name, shares, bounds = higher
        other, theirs, their_bounds = lower
        if bounds[c, 0] - their_bounds[c, 1] > _GAP:
            yield Finding(
                "versions_disagree",
                (
                    f"{name} puts “{scene.classes[c]}” at {share_text(shares[c])}, and {other} "
                    f"at {share_text(theirs[c])}. One is off, unless they get different traffic."
                ),
            )
            return


_EVIDENCE = {
    "labels": "Some are from the last ten windows, and they correct for any drift until then.",
    "scores": (
        "The scores look like a mix of the known classes. Some drift shows only in true labels."
    ),
    "drifted": (
        "The scores have drifted from the reference, so the interval is wider. True labels "
        "would narrow it."
    ),
    "unchecked": (
        "A weak classifier's scores, or hard predictions, would not show most drift. The interval "
        "allows for a typical amount; only true labels can check it."
    ),
}
