"""Draws what happens to a stream in operation, and holds it to a ledger that keeps every record.

After each event, every label that was acknowledged is still there, every final figure is as it was
in the API and in the sink, and every other figure is the ledger's.
"""

import re
import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain
from unittest import mock

import numpy as np
import pytest

from harness import changes
from harness.auditor import recomputed
from harness.commands import cli
from harness.data import draw
from harness.operated import Nightly, Running
from monitor._base.clock import SYSTEM
from monitor._outputs.documents import period_documents
from monitor._outputs.label_export import export_document
from monitor._periods.calendar import days_between

HOUR = 3600
DAY = 24 * HOUR
BEGIN = datetime(2025, 3, 25, 9, tzinfo=UTC).timestamp()
EVENTS = 12
DAYS_KEPT = 12
"""In place of 431, so that a few days with records make a stream old."""
RESHAPING = {"model", "periods", "audit", "audit.reviewers", "weight_by", "timezone"}
"""After a change to one of these, the source would be read otherwise than it was."""


@dataclass
class Record:
    id: str
    ts: float
    spam: float
    truth: str
    region: str
    amount: float
    classes: tuple = ()
    weight_by: str | None = None
    """The stream's, as the record was counted."""
    is_counted: bool = False
    answers: dict = field(default_factory=dict)
    """By reviewer, each with whether it is gold."""


class Operations:
    def __init__(self, seed, models, folder):
        self.rng = np.random.default_rng(seed)
        self.is_multi_label = seed % 8 >= 6
        self.models = models[self.is_multi_label]
        self.folder = folder
        self.at = BEGIN
        """How far the records have come."""
        self.time = BEGIN
        self.error = 0
        """Of the machine's clock."""
        kind = Nightly if seed % 2 else Running
        self.usual = {
            "model": next(iter(self.models)),
            "window": {"size": "1d"},
            "periods": ["day", "week", "month"],
            "source": kind.source,
            "sink": {"uri": "sqlite:///sink.db"},
            "audit": {"review": {"budget": 25}, "min_labels": 10, "source": kind.labels},
        }
        self.changes = {}
        self.stream = kind(folder, self.usual)
        self.records = {}
        self.held = []
        self.backup = None
        self.lost = []
        self.finals = {}
        self.written = {}
        self.periods = []

    def now(self):
        return round((self.time + self.error) * 1e6)

    def elapsed(self):
        return self.time

    def choice(self, options):
        return list(options)[self.rng.integers(len(options))]

    @property
    def settings(self):
        settings = changes.changed(self.usual, self.changes)
        if isinstance(settings["window"]["size"], int):  # the sink's columns have other types
            settings["sink"]["prefix"] = "counted_"
        return settings

    @property
    def classes(self):
        return self.models[self.settings["model"]]

    def run(self):
        events = [self.traffic, self.answers, self.change] * 3
        events += [self.undo, self.slip, self.failure, self.late_load, self.back_up, self.restore]
        events += [self.restore, self.pause, self.jump, self.age, self.publish, self.refit]
        self.log = []
        for event in [self.traffic, self.answers, self.back_up, *(None,) * EVENTS]:
            event = event or self.choice(events)
            self.log.append(event.__name__)
            event()
            self.check()
        self.stream.stop()

    # What happens

    def traffic(self, hours=None):
        hours = hours or self.rng.integers(10, 80)
        self.step(self.new(self.at, hours * HOUR, int(self.rng.integers(60, 150))))

    def late_load(self):
        start = max(self.at - self.rng.integers(1, 20) * DAY, BEGIN)
        self.step(self.new(start, min(DAY, self.at - start), 40))

    def answers(self):
        self.step(labels=self.new_labels())

    def change(self, key=None):
        tuned = {"partition_idle": "5s"} if self.stream.rereads else {"sender_timeout": "1m"}
        values = changes.LASTING | {
            "model": list(self.models),
            "source": [self.stream.source | tuned],
            "audit.source": [self.stream.labels | tuned],
        }
        key = key or self.choice([*values, *["model", "segment_by", "weight_by"] * 3])
        self.configure(self.changes | {key: self.choice(values[key])})

    def refit(self):
        self.change("model")

    def undo(self):
        if self.changes:
            key = self.choice(self.changes)
            self.configure({other: x for other, x in self.changes.items() if other != key})

    def slip(self):
        """A change that is undone at once, though it has been stored."""
        self.flush()
        key = self.choice(changes.BRIEF)
        named = {"model": None, "model_version": None, "models": {"a": self.settings["model"]}}
        slip = {"window.step": None, "segment_metrics": {}} | (changes.BRIEF[key] or named)
        slip |= {"sink": None} if "window.size" in slip else {}
        self.log.append(key)
        self.stream.change(changes.changed(self.settings, slip), by_restart=self.rng.random() < 0.5)
        self.stream.step()
        self.stream.change(self.settings, by_restart=False)
        self.stream.step()

    def failure(self):
        """A start with another stream's settings."""
        self.flush()
        records = self.new(self.at, DAY, 60)
        wrong = changes.changed(self.settings, changes.BRIEF["classes"] | {"segment_metrics": {}})
        resets = self.stream.read(lambda pipeline: pipeline.counters.resets)
        unsent = self.stream.fail(wrong, list(map(self.row, records)))
        self.step(records, rows=unsent)
        if self.stream.rereads:
            assert self.stream.read(lambda pipeline: pipeline.counters.resets) == resets

    def pause(self):
        """Reviewers answer in time, and then nothing runs for a while."""
        labels = self.new_labels()
        if not self.stream.rereads:
            self.step(labels=labels)
            labels = []
        self.stream.stop()
        self.step(self.new(self.at, self.rng.integers(8, 25) * DAY, 80), labels)

    def age(self):
        if not self.stream.rereads:
            self.backup = None  # a leap of over a year would not be believed at once
        for _ in range(2):
            starts = [self.at + 25 * DAY * i for i in range(10)]
            self.step([record for start in starts for record in self.new(start, 3 * HOUR, 12)])
            self.at += 25 * DAY

    def jump(self):
        """The clock is wrong for a while. It must make nothing final, and lose nothing."""
        self.step()
        self.check()
        finals = len(self.finals)
        self.error = self.choice([-400, -30, -3, 3, 30, 400]) * DAY
        self.log.append(self.error // DAY)
        if self.rng.random() < 0.5:
            self.stream.stop()
        sealed = self.stream.step()
        self.error = 0
        self.deliver(sealed)
        self.step()
        self.check()
        assert len(self.finals) == finals

    def back_up(self):
        cli("backup", self.stream.config, self.folder / "backup")
        self.backup = {id_ for id_, record in self.records.items() if record.is_counted}

    def restore(self):
        if self.backup is None:
            return
        self.stream.stop()
        cli("restore", self.stream.config, self.folder / "backup")
        lost = [x for x in self.records.values() if x.is_counted and x.id not in self.backup]
        for record in () if self.stream.rereads else lost:
            record.is_counted = False
        self.step()
        if not self.stream.rereads and lost and self.rng.random() < 0.5:
            self.check()
            self.log.append("sent again")
            self.stream.step(list(map(self.row, lost)))
            for record in lost:
                record.is_counted = True
            self.read_periods()

    def publish(self):
        closed = [x for x in self.periods if not (x["open"] or x["segment"])]
        if not closed:
            return
        period = self.choice([x for x in closed if x["labels"]] or closed)
        folder = self.folder / "published"
        shutil.rmtree(folder, ignore_errors=True)
        self.stream.stop()
        chosen = ("--period", period["period"], "--start", period["start"][:10])
        cli("publish", self.stream.config, *chosen, "-o", folder)
        verdict = cli("verify", folder).out
        assert "It agrees" in verdict or "labelling" not in period
        self.finals.setdefault(key_of(period), lasting(period | {"final": True}))
        self.read_periods()
        self.step()

    # How it is done

    def new(self, start, span, n):
        data = draw(n, self.choice([(0.8, 0.2), (0.6, 0.4)]), int(self.rng.integers(1 << 30)))
        times = np.round(start + np.sort(self.rng.random(n)) * span, 3).tolist()
        records = []
        for ts, spam, label in zip(times, data.proba[:, 1].tolist(), data.labels, strict=True):
            own = (data.classes[label], self.choice(["eu", "us"]), 1 + self.rng.random())
            records.append(Record(f"r{len(self.records)}", ts, spam, *own))
            self.records[records[-1].id] = records[-1]
        self.at = max(self.at, times[-1])
        self.time = max(self.time, self.at + 60)
        if self.stream.rereads:
            self.time = max(self.time, (self.at // DAY + 1) * DAY + 2.5 * HOUR)
        return records

    def row(self, record):
        fields = {"region": record.region, "shelf": "a", "amount": record.amount}
        scores = changes.scores_of(self.classes, record.spam)
        return {"id": record.id, "ts": record.ts, "proba": scores, **fields}

    def new_labels(self):
        """Answers to most of the list, and a few corrections."""
        if not (audit := self.settings["audit"]):
            return []
        listed = [self.records[x.id] for x in self.stream.read(lambda x: x.review())]
        chosen = [(record, record.truth) for record in listed if self.rng.random() < 0.8]
        for record in self.records.values():
            is_due = record.answers and record.is_counted and self.rng.random() < 0.05
            if is_due and self.settings["periods"] and self.is_taken(record):
                chosen.append((record, self.choice(["ham", "spam"])))
        reviewers = audit.get("reviewers", {})
        name = self.choice(list(reviewers) or ["ann"])
        is_gold = not reviewers or bool(reviewers[name].get("gold"))
        labels = []
        for record, answer in chosen:
            was_gold = record.answers.get(name, (None, None))[1]
            is_repeat = not reviewers and record.answers.get(name, (None,))[0] == answer
            record.answers[name] = (answer, was_gold if is_repeat else is_gold)
            said = {"labels": list(self.classes) if answer == "spam" else []}
            said = said if self.is_multi_label else {"label": answer}
            labels.append({"id": record.id, "reviewer": name, **said})
        return labels

    def is_taken(self, record):
        """Whether some period of the record is not final."""
        holding = {x["period"] for x in self.periods if x["final"] and holds(x, record.ts)}
        return bool(set(self.settings["periods"]) - holding)

    def step(self, records=(), labels=(), rows=None):
        self.held += records
        rows = list(map(self.row, records)) if rows is None else rows
        self.deliver(self.stream.step(rows, labels))

    def deliver(self, until):
        for record in (record for record in self.held if record.ts < until):
            record.is_counted = self.is_taken(record)
            record.classes = self.classes
            record.weight_by = self.settings.get("weight_by")
        self.held = [record for record in self.held if record.ts >= until]
        self.read_periods()

    def flush(self):
        """Let `update` come to the records that it holds."""
        while self.held:
            self.time += DAY
            self.step()

    def configure(self, new):
        keys = {key for key in {*new, *self.changes} if new.get(key) != self.changes.get(key)}
        self.log.append({key: new.get(key) for key in keys})
        if isinstance(new.get("window.size"), int):
            new = {
                key: x for key, x in new.items() if key not in ("window.step", "window.lateness")
            }
        if keys & RESHAPING:
            self.flush()
            self.backup = None
        self.changes = new
        self.stream.change(self.settings, by_restart=self.rng.random() < 0.5)
        self.read_periods()
        self.step()

    def read_periods(self):
        has_periods = self.settings["periods"]
        self.periods = self.stream.read(
            lambda x: period_documents(x.periods()) if has_periods else []
        )

    # What must hold

    def check(self):
        export = self.stream.read(lambda x: export_document(x.label_export(days_between())))
        self.check_labels(export["labels"])
        shown = {key_of(period): period for period in self.periods}
        for key, before in self.finals.items():
            if key[0] in self.settings["periods"]:
                assert lasting(shown[key]) == before, key
        counted = [record for record in self.records.values() if record.is_counted]
        for kind in self.settings["periods"]:
            whole = [x for x in self.periods if x["period"] == kind and not x["segment"]]
            for record in counted:
                assert sum(holds(period, record.ts) for period in whole) == 1, (kind, record)
        for key, period in shown.items():
            if key not in self.finals and not period["segment"]:
                self.check_figure(period, counted, export["labels"])
        self.finals |= {key: lasting(x) for key, x in shown.items() if x["final"]}
        self.check_sink()

    def check_labels(self, rows):
        found = {row["id"]: row for row in rows}
        assert len(found) == len(rows)
        for record in (record for record in self.records.values() if record.answers):
            row = found[record.id]
            answers = {name: named(answer) for name, answer in row["answers"].items()}
            assert answers == {name: answer for name, (answer, _) in record.answers.items()}, row
            assert named(row["label"]) == gold_of(record), (record, row)

    def check_figure(self, period, counted, rows):
        own = [record for record in counted if holds(period, record.ts)]
        others = period["left_out"].get("other_classes", 0)
        assert period["records"] + others == len(own), period
        sent = [x for x in self.records.values() if holds(period, x.ts) and x not in self.held]
        if len(sent) > len(own) and not re.search("periods|restore.*late_load", str(self.log)):
            assert sum(period["left_out"].values()) == len(sent) - period["records"], period
        if others:
            names = period["estimates"].get("pcc", {}).keys()
            own = [record for record in own if set(record.classes) == names]
            if not names:
                return
        assert period["records"] == len(own)
        labels = sum(bool(gold_of(record)) for record in own)
        is_plain = "parts" not in period
        assert period["labels"] == labels or (self.is_multi_label and period["labels"] < labels)
        if len({x.weight_by for x in own}) == 1 and "spam" in period["estimates"].get("pcc", {}):
            weights = [record.amount if record.weight_by else 1 for record in own]
            mean = np.average([record.spam for record in own], weights=weights)
            assert period["estimates"]["pcc"]["spam"] == pytest.approx(mean), period
        if is_plain and not self.is_multi_label and period.get("labelling", {}).get("reached") == 1:
            ids = {record.id for record in own}
            share, *_ = recomputed(period, period, [x for x in rows if x["id"] in ids], "spam")
            assert period["estimates"]["audited"]["spam"] == pytest.approx(share, abs=1e-7)

    def check_sink(self):
        prefix = self.settings["sink"].get("prefix")
        periods = self.stream.sink("periods")
        rows = chain((row for row in periods if row["final"]), self.stream.sink("windows"))
        now = [frozenset((k, x) for k, x in lasting(row).items() if x is not None) for row in rows]
        assert len(set(now)) == len(now)
        assert self.written.get(prefix, set()) <= set(now)
        self.written[prefix] = set(now)
        in_sink = {
            (row["period"], row["start"]): (row["records"], row["estimate"], row["final"])
            for row in periods
            if row["primary"] and row["class"] == "spam" and not row.get("region")
        }
        for x in self.periods:
            if "spam" in x["estimates"].get(x["primary"], {}) and not x["segment"]:
                share = pytest.approx(x["estimates"][x["primary"]]["spam"])
                assert in_sink[x["period"], x["start"]] == (x["records"], share, x["final"]), x
        given = (row for row in self.stream.sink("labels") if row["skipped"] != "missing")
        answered = {(row["id"], row["reviewer"]) for row in given}
        assert answered == {(x.id, name) for x in self.records.values() for name in x.answers}


def key_of(period):
    return period["period"], period["start"], tuple(period["segment"].items())


def lasting(period):
    """All but the count of records that have come too late."""
    return {key: value for key, value in period.items() if key != "left_out"}


def holds(period, ts):
    start, end = (datetime.fromisoformat(period[key]).timestamp() for key in ("start", "end"))
    return start <= ts < end


def named(answer):
    return {True: "spam", False: "ham"}[answer["spam"]] if isinstance(answer, dict) else answer


def gold_of(record):
    gold = [answer for answer, is_gold in record.answers.values() if is_gold]
    return gold[0] if len(set(gold)) == 1 else None


def run(seed, models, folder):
    """Odd seeds are of `update`, and a quarter of all have a multi-label stream."""
    history = Operations(seed, models, folder)
    with (
        mock.patch.multiple(SYSTEM, now=history.now, elapsed=history.elapsed),
        mock.patch("monitor._periods.book.DAYS_KEPT", DAYS_KEPT),
    ):
        try:
            history.run()
        except Exception as error:
            error.add_note(f"after {history.log}")
            raise
