"""From version 3 to version 4.

Version 3 named each part by its attribute's path, and had an engine for each of a stream's
problems. Version 4 has explicit keys, and one engine whose rows are (problem, slot).
"""

import sqlite3
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlquantify.typing import Floats
from monitor._config.stream import AuditConfig
from monitor._data.schema import LabelSchema
from monitor._model.model import MultiLabelModel
from monitor._store.migrations import alerts_of_3, labels_of_3, periods_of_3
from monitor._store.migrations.plain import Plain, read_part, read_table, write_part, write_table
from monitor._store.migrations.problems_of_3 import STREAM, OldEngines, moved_blocks
from monitor._store.models import stored_model

_HEAD = 3
"""The counts before the first model's tallies."""
_POINT = (5, 8)
"""The numbers in a chart's point: in all, and then for each class."""
_RATE_FADING = 0.001


def migrate(db: sqlite3.Connection, audit: AuditConfig) -> None:
    roles = {name: role.gold for name, role in audit.reviewers.items()}
    labels_of_3.migrate(db, read_part(db, f"{STREAM}.identity"), roles)
    if read_part(db, f"{STREAM}.identity"):
        old = OldEngines(db)
        _session(old)
        _panes(old, _identity(old))
        _windows(old)
        _alerts(old)
        _detectors(old)
        _history(old)
        periods_of_3.migrate(old)
    for table in ("parts", "tallies"):
        db.execute(f"delete from {table} where name like 'daemon%' or name like 'version-2.%'")


def _session(old: OldEngines) -> None:
    db = old.db
    stream = read_part(db, STREAM)
    counters = read_part(db, f"{STREAM}.counters")
    lag = counters.pop("lag", None)
    counters["rejected_since"] = stream.get("skipped", 0)
    counters["overflowed"] = read_part(db, f"{STREAM}.engine").get("overflowed", 0)
    write_part(db, "counters", counters)
    write_part(
        db, "intake", {"lag": np.nan if lag is None else lag, "sealed": stream.get("sealed")}
    )
    write_part(db, "session", read_part(db, "daemon"))
    for key in ("times", "decisions", "watermarks"):
        write_part(db, key, read_part(db, f"{STREAM}.{key}"))
    for key in ("timeline", "slots", "panes", "review", "gold"):
        write_part(db, key, old.parts(key)[0])
    old.rename_table(f"{STREAM}.seen.runs", "seen.runs")
    for kind in ("records", "labels"):
        old.rename_table(f"daemon.blocks.{kind}", f"source_blocks.{kind}")


def _identity(old: OldEngines) -> dict[str, Plain]:
    """Write the stream's, and give its stretches. Their blocks are as wide as any problem's."""
    first = old.identities[0]
    stretches: dict[str, Plain] = {}
    for identity in old.identities:
        for key, stretch in identity["stretches"].items():
            blocks = stretches.setdefault(old.whole(key), stretch | {"blocks": {}})["blocks"]
            for name, width in stretch["blocks"].items():
                blocks[name] = max(blocks.get(name, 0), width)
    start = _HEAD
    for stretch in stretches.values():
        stretch["start"] = start
        start += 1 + sum(stretch["blocks"].values())
    by_problem = dict(zip(old.names, old.identities, strict=True)).items()
    new = {key: first[key] for key in ("window", "segment_by", "slots", "features")}
    new |= {
        "model": old.whole(first["model"]),
        "stretches": stretches,
        "classes": old.classes,
        "is_multi_label": old.is_multi_label,
        "baselines": {name: identity["baseline"] for name, identity in by_problem},
        "primaries": {name: identity["primary"] for name, identity in by_problem},
        "weight_by": first.get("weight_by"),
    }
    write_part(old.db, "identity", new)
    if old.is_multi_label:
        _join_models(old)
    return stretches


def _join_models(old: OldEngines) -> None:
    """Make one model of the copies that a multi-label stream had for each problem."""
    names = [name for (name,) in old.db.execute("select fingerprint from models")]
    for whole in set(map(old.whole, names)):
        parts = [stored_model(old.db, f"{whole}.{i}") for i in range(old.count)]
        if all(parts):
            model = MultiLabelModel.of(LabelSchema(old.classes), list(filter(None, parts)))
            old.db.execute("replace into models values (?, ?)", (whole, model.as_bytes()))


def _panes(old: OldEngines, stretches: dict[str, Plain]) -> None:
    width = _HEAD + sum(1 + sum(stretch["blocks"].values()) for stretch in stretches.values())

    def laid_out(problem: int, sums: Floats) -> Floats:
        moved = np.zeros((len(sums), width))
        moved[:, :_HEAD] = sums[:, :_HEAD]
        for key, before in old.identities[problem]["stretches"].items():
            after = stretches[old.whole(key)]
            columns = moved_blocks(sums[:, before["start"] :], before["blocks"], after["blocks"])
            moved[:, after["start"] : after["start"] + columns.shape[1]] = columns
        return moved

    for name in ("panes.open", "panes.closed"):
        old.join_tables(name, name, laid_out)


def _windows(old: OldEngines) -> None:
    """What the estimates and the labels remember."""
    db = old.db
    for key in old.identities[0]["stretches"]:
        old.join_parts(f"estimators.{old.template(key)}.blend", f"blend/{old.whole(key)}")
    for name, state in zip(old.names, old.parts("expectation"), strict=True):
        write_part(db, f"expectation/{name}", state)
    write_part(db, "window_labels", labels := old.parts("labels")[0])
    biased = [state.get("biased", False) for state in old.parts("labels.randomness")]
    write_part(db, "randomness", {"biased": np.array(biased)})
    for name in ("stream", "labelled", "stream_ahead", "labelled_ahead"):
        old.join_tables(f"labels.randomness.{name}", f"randomness.{name}")

    def stretch(start: int) -> int:
        """The first problem's stretch that has another's start."""
        return next((a for a, b in labels.get("ends", {}).items() if a <= start < b), start)

    old.join_tables("labels.noted", "window_labels.unlabelled", bucket=stretch)
    for source, kind in (("folded", "gold"), ("folded_answers", "answers")):
        old.join_tables(f"labels.{source}.panes", f"window_labels/panes.{kind}")
        old.join_tables(f"labels.{source}.past", f"window_labels/past.{kind}", bucket=stretch)


def _alerts(old: OldEngines) -> None:
    if budget := old.parts("alerts.budget")[0]:  # it held sums, and not means
        means = {key: _RATE_FADING * budget[key] for key in ("records", "elapsed")}
        write_part(old.db, "rate", budget | means)
    waiting: dict[Any, Any] = {}
    accepted: dict[int, Any] = {}
    alerts = {}
    totals = {}
    remaining: dict[Any, Any] = {}
    for problem, name in enumerate(old.names):
        baselines = old.parts("alerts.baselines")[problem]
        waiting |= {(name, key): x for key, x in baselines.get("waiting", {}).items()}
        accepted |= {old.row(slot, problem): x for slot, x in baselines.get("accepted", {}).items()}
        active = old.parts("alerts.active")[problem]
        for subject, alert in active.get("alerts", {}).items():
            new = alerts_of_3.alert(alert, old.is_time) | {"subject": _named(subject, name)}
            alerts[new["subject"]] = new
        for (subject, *rest), total in active.get("totals", {}).items():
            totals[_named(subject, name), *rest] = total
        remaining |= old.parts("alerts.kinds.change")[problem].get("remaining", {})
    old.join_parts("alerts.baselines", "baselines", waiting=waiting, accepted=accepted)
    old.join_tables("alerts.baselines.seasons", "baselines.seasons")
    write_part(old.db, "alerts", {"alerts": alerts, "totals": totals})
    old.join_parts("alerts.kinds.change", "change", remaining=remaining)
    for kind in ("shift", "misfit", "anomaly"):
        old.join_parts(f"alerts.kinds.{kind}", kind)


def _named(subject: Sequence[Any], problem: str) -> tuple[Any, ...]:
    slot, kind, name, direction = subject
    return slot, kind, name or problem, direction


def _detectors(old: OldEngines) -> None:
    for key in old.identities[0]["stretches"]:
        source = f"alerts.kinds.anomaly.ranges.{old.template(key)}"
        old.join_parts(source, f"anomaly/{old.whole(key)}")
        old.join_tables(f"{source}.seasons", f"anomaly/{old.whole(key)}.seasons")
        for reads in ("proba", "pred", "features"):
            source = f"alerts.kinds.change.detectors.{old.template(key)}.{reads}"
            target = f"change/{old.whole(key)}/{reads}"
            old.join_parts(f"{source}.level", f"{target}/level")
            old.join_parts(f"{source}.test", f"{target}/test")
            old.join_tables(f"{source}.seasons", f"{target}.seasons")
            inputs = {
                (old.row(slot, problem), signal): values
                for problem, river in enumerate(old.parts(f"{source}.river"))
                for (slot, signal), values in river.get("inputs", {}).items()
            }
            write_part(old.db, f"{target}/river", {"inputs": inputs} if inputs else {})


def _history(old: OldEngines) -> None:
    db = old.db
    history = read_part(db, f"{STREAM}.history")
    events = [
        {
            "state": x["state"],
            "at": (x["end"], x["time"]),
            "alert": alerts_of_3.alert(x["alert"], old.is_time),
        }
        for x in history.get("events", ())
    ]
    held = history.get("held", {}).items()
    new = {
        "events": events,
        "held": {
            key: (alerts_of_3.alert(alert, old.is_time), until) for key, (alert, until) in held
        },
        "trend": [(mean, max(square - mean**2, 0)) for mean, square in history.get("trend", ())],
    }
    write_part(db, "history", new)
    incidents = read_part(db, f"{STREAM}.incidents")
    for each in incidents.values():
        for incident in each.values() if isinstance(each, dict) else each:
            incident["segment_by"] = old.identities[0]["segment_by"]
    write_part(db, "incidents", incidents)
    width = _POINT[0] + _POINT[1] * len(old.classes)
    for name in ("history.whole", "history.segments"):  # older points lack the later curves
        table = read_table(db, f"{STREAM}.{name}")
        for pane, (slots, points, *_) in table.items():
            missing = [(0, 0), (0, width - points.shape[1])]
            table[pane] = (slots, np.pad(points, missing, constant_values=np.nan))
        write_table(db, name, table)
