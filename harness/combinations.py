"""Draws a config and a history, and compares a stream with a version that keeps every record.

The brute-force side shares no code with the monitor but the model's own solver and the formula of
the docs. It knows the review sample only from the queue, as a user would.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import product
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import monitor
from harness.auditor import recomputed
from harness.commands import assert_same
from harness.data import draw
from harness.sessions import Stored
from mlquantify import Tally
from monitor._model.model import load_model

HOUR = 3600
BEGIN = datetime(2025, 3, 27, 9, tzinfo=UTC).timestamp()  # a change of the clocks, and a month end
ZONES = ["UTC", "Europe/Berlin", "Asia/Kolkata", "America/Los_Angeles"]
REGIONS = ["eu", "us", "apac"]
OTHER = {"ham": "spam", "spam": "ham"}
LABELS = ["twin", "spam"]
ROUNDS = 5
model_at = cache(load_model)


def make_models(folder: Path) -> dict[tuple[bool, bool], list[Path]]:
    """Three of each kind: by whether they are multi-label, and whether shares are by amount."""
    found = {kind: [] for kind in product([False, True], repeat=2)}
    for (is_multi_label, by_amount), paths in found.items():
        for seed in range(3):
            rows = draw(1500, seed=seed).records("proba", "label", amount=[1.0] * 1500)
            paths.append(folder / f"{is_multi_label}-{by_amount}-{seed}.model")
            monitor.fit(
                list(map(with_twin, rows)) if is_multi_label else rows,
                paths[-1],
                classes=LABELS if is_multi_label else list(OTHER),
                multi_label=is_multi_label,
                weight_by="amount" if by_amount else None,
            )
    return found


def with_twin(row):
    """As a multi-label record. The label "twin" goes with spam, but has other scores."""
    found = {key: value for key, value in row.items() if key != "label"}
    if "proba" in row:
        found["proba"] = {"twin": row["proba"][1] ** 3, "spam": row["proba"][1]}
    if row.get("label"):
        found["labels"] = LABELS if row["label"] == "spam" else []
    return found


def of_spam(row):
    """A multi-label stream's label row, as a stream for spam alone would have it."""

    def named(answer):
        own = (answer or {}).get("spam")
        return {True: "spam", False: "ham"}.get(own, own)

    found = row | {"label": named(row["label"])}
    if "answers" in row:
        found["answers"] = {name: named(answer) for name, answer in row["answers"].items()}
    return found


@dataclass
class Record:
    id: str
    ts: float
    proba: list[float]
    truth: str
    region: str
    amount: float
    version: str
    model: Path | None
    chance: float | None = None
    """Of being chosen for review, if it was."""
    gold_chance: float | None = None


@dataclass
class History:
    """One seed's run. ``check`` fails where the two sides differ."""

    rng: np.random.Generator
    models: dict[tuple[bool, bool], list[Path]]
    path: Path
    is_multi_label: bool
    records: list[Record] = field(default_factory=list)
    answers: dict[str, dict[str, str]] = field(default_factory=dict)
    """By id and reviewer."""
    passed_over: set[str] = field(default_factory=set)
    """The ids that were left in a list, above one that was answered."""
    published: dict[tuple, dict] = field(default_factory=dict)
    touched: set[float] = field(default_factory=set)
    """The times of the records for which data has come since the last check."""

    def __post_init__(self):
        self.by_amount = self.flip()
        self.window = self.choice(
            [{"size": "6h"}, {"size": "12h", "step": "3h"}, {"size": 300, "step": 100}]
        )
        self.has_review = self.flip()
        self.audit = {"min_labels": 10, "max_records": 100_000, "retention": "30d"}
        self.audit |= {"review": {"budget": 80}} if self.has_review else {}
        self.has_reviewers = self.flip()
        self.has_gold_queue = self.has_reviewers and self.flip()
        if self.has_reviewers:
            expert = {"gold": True, "budget": 25 if self.has_gold_queue else None}
            self.audit |= {"reviewers": {"judge": {}, "expert": expert}}
        if self.flip(0.25) and not (self.has_review or self.has_gold_queue):
            self.audit |= {"max_labels": 150}
        own = self.models[self.is_multi_label, self.by_amount]
        self.versions = {"a": own[0], "b": self.choice(own[:2])} if self.flip() else {"": own[0]}
        if self.flip(0.25):
            self.versions = {"": None}
        self.settings = {
            "classes": LABELS if self.is_multi_label else ["ham", "spam"],
            "multi_label": self.is_multi_label,
            "window": self.window | {"max_age": "3650d"},
            "periods": ["day", "week", "month"],
            "timezone": self.choice(ZONES),
            "week_start": self.choice(["monday", "sunday"]),
            "segment_by": ["region"] if self.flip() else [],
            "weight_by": "amount" if self.by_amount else None,
            "audit": self.audit,
        }
        self._change_settings()
        self.stream = Stored(path=self.path, **self.settings, **self._model_keys())
        self.now = BEGIN
        self.counted_from = 0
        """The first record that the windows have had since they last started afresh."""
        self.is_calendar_plain = True

    def _change_settings(self):
        """For another kind of history."""

    def flip(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def _model_keys(self):
        return (
            {"model": self.versions[""]}
            if "" in self.versions
            else {"model": None, "models": self.versions}
        )

    def run(self):
        for _ in range(ROUNDS):
            self.send_records()
            self.send_labels()
            self.check()
            self.interrupt()
            self.check_periods(self.stream.periods())
        self.stream.session.close()

    def send_records(self):
        n = int(self.rng.integers(100, 300))
        times = self.now + np.sort(self.rng.random(n)) * HOUR * self.rng.integers(10, 30)
        self.now = times[-1]
        if isinstance(self.window["size"], int) and self.records:  # such windows take late records
            times[:3] = self.choice(self.records).ts
        data = draw(n, self.choice([(0.8, 0.2), (0.6, 0.4)]), int(self.rng.integers(1 << 30)))
        amounts = self.rng.lognormal(size=n) * np.where(self.rng.random(n) < 0.001, 1e9, 1)
        new = []
        for i in range(n):
            version = self.choice(list(self.versions))
            own = (data.classes[data.labels[i]], self.choice(REGIONS), amounts[i], version)
            id_ = f"r{len(self.records) + i}"
            new.append(
                Record(
                    id_, round(times[i], 3), data.proba[i].tolist(), *own, self.versions[version]
                )
            )
        self._answer([record for record in new if self.flip(0.05)])  # ahead of their records
        inline = {record.id: record.truth for record in new if self.flip(0.05)}
        self.answers = {id_: {"": label} for id_, label in inline.items()} | self.answers
        if self.has_reviewers:
            self._answer([record for record in new if self.flip(0.05)], "judge")
        rows = [
            {"id": r.id, "ts": r.ts, "proba": r.proba, "region": r.region, "amount": r.amount}
            | {"model_version": r.version or None, "label": inline.get(r.id)}
            for r in new
        ]
        rows = self.shaped(rows)
        cut = int(self.rng.integers(1, n))
        assert self.stream.send(rows[:cut]).accepted + self.stream.send(rows[cut:]).accepted == n
        self.records += new
        self.touched.update(record.ts for record in new)

    def send_labels(self):
        by_id = {record.id: record for record in self.records}
        first = "judge" if self.has_reviewers else ""
        if self.has_review:
            queue = self.stream.review()
            for entry in queue:
                by_id[entry["id"]].chance = entry["audit_probability"]
            done = [by_id[entry["id"]] for entry in queue if self.flip(0.7)]
            self._answer(done, first)
            self._note_passed_over([by_id[entry["id"]] for entry in queue], done)
        unanswered = [r for r in self.records[-600:] if r.id not in self.answers]
        self._answer([r for r in unanswered if self.flip(0.1)], self.choice(["", first]))
        for reviewer, chance in (("crowd", 0.05), ("expert/ann", 0.3 * self.has_reviewers)):
            self._answer([by_id[row["id"]] for row in self.rows() if self.flip(chance)], reviewer)
        if self.has_gold_queue:
            queue = self.stream.review(reviewer="expert")
            stored = "select id, chance * gold_chance from review"
            chances = dict(self.stream.session._db.execute(stored))
            for entry in queue:
                assert "audit_probability" not in entry
                by_id[entry["id"]].gold_chance = chances[entry["id"]]
            self._answer([by_id[entry["id"]] for entry in queue if self.flip(0.9)], "expert/bob")
        self._change([by_id[row["id"]] for row in self.rows() if self.flip(0.03)])

    def _note_passed_over(self, listed, done):
        """A record that came after the one answered may not have been in the reviewer's list."""
        arrival = {record.id: at for at, record in enumerate(self.records)}
        latest = -1
        for record in reversed(listed):
            if record in done:
                latest = max(latest, arrival[record.id])
            elif arrival[record.id] < latest:
                self.passed_over.add(record.id)

    def shaped(self, rows):
        return list(map(with_twin, rows)) if self.is_multi_label else rows

    def export(self):
        found = self.stream.labels()
        return (
            found | {"labels": list(map(of_spam, found["labels"]))}
            if self.is_multi_label
            else found
        )

    def rows(self):
        return [row for row in self.export()["labels"] if row["id"] in self.answers]

    def _answer(self, records, reviewer=""):
        def answer(record):
            if self.flip(0.04):
                return self.choice(["unsure", "gone"])
            is_wrong = reviewer in ("judge", "crowd") and self.flip(0.15)
            return OTHER[record.truth] if is_wrong else record.truth

        self._send([(record, reviewer, answer(record)) for record in records])

    def _change(self, records):
        """One reviewer of each corrects or withdraws their answer."""
        changes = []
        for record in (record for record in records if self.answers[record.id]):
            reviewer, old = self.choice(list(self.answers[record.id].items()))
            changes.append((record, reviewer, self.choice([None, OTHER.get(old, "ham")])))
        self._send(changes)

    def _send(self, answers):
        labels = []
        for record, reviewer, answer in answers:
            own = self.answers.setdefault(record.id, {})
            own[reviewer] = answer
            said = {"label" if answer in OTHER else "skipped": answer}
            if answer is None:
                del own[reviewer]
                said = {"retract": True}
            labels.append({"id": record.id, "reviewer": reviewer or None, **said})
            self.touched.add(record.ts)
        if labels:
            assert self.stream.send(self.shaped(labels), kind="labels").rejected == 0

    def truth_of(self, id_):
        gold = [x for name, x in self.answers[id_].items() if not self.is_fallible(name)]
        lead = gold.count("spam") - gold.count("ham")
        return "spam" if lead > 0 else "ham" if lead < 0 else None

    def is_fallible(self, reviewer):
        return self.has_reviewers and reviewer in ("judge", "crowd")

    def verdicts(self, id_):
        answers = self.answers.get(id_, {}).items()
        return [x for name, x in answers if self.is_fallible(name) and x != "gone"]

    def interrupt(self):
        """None of these may change a closed period."""
        changes = {}
        match 0 if None in self.versions.values() and self.flip(0.2) else self.rng.integers(8):
            case 0:
                self.versions[self.choice(list(self.versions))] = self.choice(
                    self.models[self.is_multi_label, self.by_amount]
                )
            case 1:
                changes = {
                    "timezone": self.choice(ZONES),
                    "week_start": self.choice(["monday", "sunday"]),
                }
                self.is_calendar_plain = False
            case 2:
                changes = {"max_segments": int(self.rng.integers(3, 9))}
            case 3:
                self.stream.reload(audit=False)
                self.check_periods(self.stream.periods())
                changes = {"audit": self.audit}
            case 4:
                changes = {"confidence": self.choice([0.9, 0.95])}
        resets = self.resets
        self.choice([self.stream.restart, self.stream.reload])(**changes, **self._model_keys())
        if self.resets > resets:
            self.counted_from = len(self.records)

    @property
    def resets(self):
        return self.stream.snapshot().counters.resets

    def check(self):
        export = self.export()
        chances = self.check_rows(export)
        for window in self.stream.state()["windows"]:
            own = self.in_segment(window, self.in_window(window))
            self.check_scores(window, own)
            labels = sum(record.id in chances for record in own)
            if window["evidence"] == "labels" or not self.has_reviewers:
                assert window["method_records"].get("audited", 0) == labels
        periods = self.stream.periods()
        self.check_periods(periods)
        self.check_comparison(chances)
        for period in periods:
            own = self.in_segment(period, self.between(period["start"], period["end"]))
            self.check_scores(period, own)
            assert period["labels"] == sum(record.id in chances for record in own)
            if not self.has_review:
                assert period.get("judged", 0) == sum(bool(self.verdicts(r.id)) for r in own)
            if period["evidence"] in ("labels", "partly_labelled"):
                assert period["labels"] >= self.audit["min_labels"] / (1 + self.has_reviewers)
            elif all(record.model is None for record in own) and period["primary"]:
                assert period["evidence"] == "uncorrected"
            if (
                "labelling" in period
                and not self.is_multi_label
                and not export["folded"]
                and period["labelling"]["reached"] == 1
            ):
                whole = next(x for x in periods if key_of(x) == (*key_of(period)[:2], ()))
                share = recomputed(period, whole, export["labels"], "spam")
                assert period["estimates"]["audited"]["spam"] == pytest.approx(share[0], abs=1e-7)

    def check_comparison(self, counted):
        """Of two random sides, each against its own records."""
        sides = []
        for _ in "ab":
            first, last = sorted(self.choice(self.records).ts for _ in range(2))
            zone = ZoneInfo(self.settings["timezone"])
            days = (datetime.fromtimestamp(ts, zone).date() for ts in (first, last + 25 * HOUR))
            side = dict(zip(("from", "to"), map(str, days), strict=True))
            if self.settings["segment_by"] and self.flip():
                side["segment"] = {"region": self.choice(REGIONS)}
            elif "" not in self.versions and self.flip():
                side["model_version"] = self.choice(list(self.versions))
            sides.append(side)
        is_whole = all(len(side) == 2 for side in sides)
        try:
            found = self.stream.compare(*sides, by=self.settings["segment_by"] * is_whole)
        except monitor.InputError as error:
            if not re.search("(no|too few) records", str(error)):
                raise
            return
        for side in (found["a"], found["b"]):
            own = self.in_segment(side, self.between(side["start"], side["end"]))
            own = [r for r in own if side.get("model_version", r.version) == r.version]
            self.check_scores(side, own)
            assert side["labels"] == sum(record.id in counted for record in own)
        a, b = (found[x]["estimates"][found[x]["primary"]]["spam"] for x in "ab")
        gap, lower, upper = found["difference"]["spam"]
        assert lower <= gap == pytest.approx(b - a)
        assert gap <= upper
        if parts := found.get("parts"):
            assert sum(x["own"]["spam"][0] + x["mix"]["spam"] for x in parts) == pytest.approx(gap)

    def check_rows(self, export):
        """It gives the ids whose gold labels count."""
        by_id = {record.id: record for record in self.records}
        rows = {row["id"]: row for row in export["labels"]}
        assert rows.keys() >= self.passed_over
        for id_ in rows.keys() - self.answers.keys():
            assert by_id[id_].chance
            assert not rows.pop(id_)["label"]
        assert len(rows) + sum(export["folded"].values()) == len(self.answers)
        for id_, row in rows.items():
            assert row.get("answers", {"": row["label"]}) == self.answers[id_]
            assert row["label"] == self.truth_of(id_)
        labelled = {id_ for id_ in self.answers if self.truth_of(id_)}
        if not (self.has_review or self.has_gold_queue):
            return labelled
        for id_ in labelled:
            is_second = self.has_gold_queue and self.verdicts(id_)
            if chance := by_id[id_].gold_chance if is_second else by_id[id_].chance:
                assert rows[id_]["audit_probability"] == pytest.approx(chance)
        if self.has_review:
            queue = self.stream.review()
            assert len(queue) == self.stream.state()["review"]["backlog"]
            listed = {entry["id"] for entry in queue}
            assert listed >= {r.id for r in self.records if r.chance and not self.answers.get(r.id)}
            assert not any(self.answers.get(id_) for id_ in listed)
        return {id_ for id_ in labelled if rows[id_]["audit_probability"]}

    def in_window(self, window):
        records = self.records[self.counted_from :]
        if isinstance(window["start"], int):
            return records[window["start"] : window["end"]]
        return self.between(window["start"], window["end"], records)

    def between(self, start, end, records=None):
        start, end = (datetime.fromisoformat(text).timestamp() for text in (start, end))
        return [r for r in (self.records if records is None else records) if start <= r.ts < end]

    def in_segment(self, document, records):
        return [r for r in records if document["segment"].get("region", r.region) == r.region]

    def check_scores(self, document, records):
        assert document["records"] == len(records)
        weights = np.array([record.amount if self.by_amount else 1 for record in records])
        proba = np.array([record.proba for record in records])
        if "spam" not in document["estimates"].get("pcc", {}):  # one amount may outweigh the rest
            return
        assert document["estimates"]["pcc"]["spam"] == pytest.approx(
            np.average(proba[:, 1], weights=weights)
        )
        if "versions" in document:
            traffic = [own["traffic"] for own in document["versions"].values()]
            assert sum(traffic) == pytest.approx(1)
        if (
            len({(record.model, record.version) for record in records}) == 1
            and "versions" not in document
            and records[0].model
        ):
            method = model_at(records[0].model).problems[-1].methods["wmm"]
            mean = weights @ method.representation.transform(proba) / weights.sum()
            size = min(weights.sum() / (weights**2 @ proba / (weights @ proba)).max(), len(records))
            (shares,) = method.solver.solve(Tally([size * mean], [size]))
            assert document["estimates"]["wmm"]["spam"] == pytest.approx(shares[1], abs=1e-4)

    def check_periods(self, periods):
        """They tile the time, follow the calendar, and change only with their own data."""
        for kind in self.settings["periods"]:
            whole = [x for x in periods if x["period"] == kind and not x["segment"]]
            assert sum(period["records"] for period in whole) == len(self.records)
            if self.is_calendar_plain:
                starts = {self.start_of(kind, record.ts) for record in self.records}
                assert {period["start"][:10] for period in whole} == starts
        found = {key_of(period): period for period in periods if not period["open"]}
        assert found.keys() >= self.published.keys()
        for key, before in self.published.items():
            start, end = (datetime.fromisoformat(before[x]).timestamp() for x in ("start", "end"))
            if not any(start <= ts < end for ts in self.touched):
                assert found[key] == before
            elif found[key]["revision"] == before["revision"]:
                assert_same(found[key], before)
        self.published = found
        self.touched = set()

    def start_of(self, kind, ts):
        day: date = datetime.fromtimestamp(ts, ZoneInfo(self.settings["timezone"])).date()
        into_week = (day.weekday() + (self.settings["week_start"] == "sunday")) % 7
        back = {"day": 0, "week": into_week, "month": day.day - 1}[kind]
        return str(day - timedelta(days=back))


class CountedHistory(History):
    """Each row stands for a few records. They have no ids, so their labels come with them."""

    def _change_settings(self):
        self.has_review = self.has_reviewers = self.has_gold_queue = False
        self.audit = {"min_labels": 10}
        window = self.choice([{"size": "6h"}, {"size": "12h", "step": "3h"}])
        self.settings |= {"window": window, "audit": self.audit, "fields": {"count": "n"}}

    def send_records(self):
        n = int(self.rng.integers(30, 90))
        times = self.now + np.sort(self.rng.random(n)) * HOUR * self.rng.integers(10, 30)
        self.now = times[-1]
        data = draw(n, self.choice([(0.8, 0.2), (0.6, 0.4)]), int(self.rng.integers(1 << 30)))
        rows = []
        for ts, row in zip(times.round(3).tolist(), data.records("proba", "label"), strict=True):
            version = self.choice(list(self.versions))
            own = (row["label"], self.choice(REGIONS), self.rng.lognormal(), version)
            record = Record(f"r{len(self.records)}", ts, row["proba"], *own, self.versions[version])
            count = int(self.rng.integers(1, 9))
            self.records += [record] * count
            self.touched.add(ts)
            row |= {"ts": ts, "n": count, "region": record.region, "amount": record.amount}
            row["model_version"] = version or None
            if self.flip(0.15):
                self.answers[record.id] = {"": record.truth}
            else:
                del row["label"]
            rows.append(row)
        assert self.stream.send(self.shaped(rows)).accepted == n

    def send_labels(self):
        pass

    def check_rows(self, export):
        kept = len(export["labels"]) + sum(export["folded"].values())
        assert kept == sum(record.id in self.answers for record in self.records)
        return set(self.answers)


def key_of(period):
    return period["period"], period["start"], tuple(period["segment"].values())


def run(seed: int, models: dict[tuple[bool, bool], list[Path]], folder: Path) -> None:
    """Every fourth seed has a multi-label stream, and every fifth has counted records."""
    kind = CountedHistory if seed % 5 == 4 else History
    kind(np.random.default_rng(seed), models, folder / f"{seed}.sqlite", seed % 4 == 3).run()
