"""The periods of a state of version 2, as version 3 has them.

Version 2 worked its figures out whenever they were read. Those of closed periods are worked out
here once more, by its formula, and then stored as they are.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from scipy.special import ndtri

from mlquantify.typing import Bools, Floats
from mlquantify.uncertainty import Uncertainty, drift_quantile
from monitor._store import codec
from monitor._store.migrations.plain import (
    Plain,
    read_part,
    read_table,
    sums_of,
    write_part,
    write_table,
)
from monitor._store.migrations.sums_of_2 import sums_of_survey
from monitor._store.presolved import Presolved

_PERIODS = "daemon.stream.engine.periods"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNCHECKED, _SCORES, _DRIFTED = range(3)
_NO_METHODS = ("proba", "features", "sureness", "audited")
"""The blocks of tallies that periods have no use for."""


class PeriodSettings(NamedTuple):
    """Those that version 2 took from the config as it worked a figure out."""

    timezone: str
    first_weekday: int
    confidence: float
    min_records: int
    min_labels: int
    methods: list[str]
    primary: str
    primary_without_labels: str
    blend_reads: str


def migrate(db: sqlite3.Connection, settings: PeriodSettings) -> None:
    tables = {
        name: read_table(db, f"version-2.periods.{name}")
        for name in ("figures", "open", "expected", "labels")
    }
    if tables["figures"] or tables["open"]:
        _Migration(db, settings, tables).run()
    else:
        db.execute("delete from parts where name like ?", [f"{_PERIODS}%"])


class _Migration:
    def __init__(
        self, db: sqlite3.Connection, settings: PeriodSettings, tables: dict[str, dict[int, Any]]
    ) -> None:
        self._db = db
        self._settings = settings
        self._identity = read_part(db, "daemon.stream.identity")
        self._k = len(self._identity["classes"])
        self._solved = tables["figures"]
        self._unsolved = tables["open"]
        self._expected = tables["expected"]
        self._labels = tables["labels"]
        self._biased = set(read_part(db, _PERIODS)["biased"])
        self._counts: dict[int, Any] = {}

    def run(self) -> None:
        db = self._db
        fields = self._identity["segment_by"]
        keys = read_part(db, f"{_PERIODS}.slots")["keys"]
        segments = {slot: (fields[: len(keys[slot])], keys[slot]) for slot in sorted(keys)}
        db.execute("delete from parts where name like ?", [f"{_PERIODS}%"])
        write_part(db, f"{_PERIODS}.days", {"segments": segments})
        models = self._take_days()
        self._take_labels()
        timeline = read_part(db, "daemon.stream.engine.timeline")
        newest = max((timeline.get("newest") or 0) - self._identity["window"][3], 0)
        unsolved = self._unsolved.keys() - self._solved.keys()
        edges = {edge for day in self._counts for edge in (day, day + 1)}
        for kind in ("day", "week", "month"):
            spans = {self._around(kind, day) for day in self._counts}
            # A period with a day that was not solved yet closes by today's formula.
            spans = {span for span in spans if unsolved.isdisjoint(span)}
            closed = {
                x.start: self._figure(kind, x) for x in spans if self._start(x.stop) <= newest
            }
            write_table(db, f"{_PERIODS}.closed_{kind}s", closed)
        midnights = {day: (self._start(day), self._settings.timezone) for day in sorted(edges)}
        state = {"midnights": midnights, "models": models, "gaps": [(0, 0)], "newest": newest}
        write_part(db, _PERIODS, state)

    def _midnight(self, day: int) -> datetime:
        return (_EPOCH + timedelta(days=day)).replace(tzinfo=ZoneInfo(self._settings.timezone))

    def _start(self, day: int) -> int:
        return (self._midnight(day) - _EPOCH) // _MICROSECOND

    def _around(self, kind: str, day: int) -> range:
        today = _EPOCH.date() + timedelta(days=day)
        if kind == "week":
            first = day - (today.weekday() - self._settings.first_weekday) % 7
            return range(first, first + 7)
        if kind == "month":
            following = date(today.year + today.month // 12, today.month % 12 + 1, 1)
            return range(day - today.day + 1, day + (following - today).days)
        return range(day, day + 1)

    def _take_days(self) -> dict[str, int]:
        """Write the days' counts and tallies, and give each model's last day."""
        models = {}
        tallies = defaultdict[int, list[Plain]](list)
        for day, (slots, sums, *_) in self._solved.items():
            none = np.zeros(len(slots))
            self._counts[day] = (slots, np.column_stack([sums[:, 0], none, none, sums[:, 1]]))
        for day, (slots, sums, *_) in self._unsolved.items():
            weight = np.zeros(len(slots))
            for key, stretch in self._identity["stretches"].items():
                if sums[0, stretch["start"]]:
                    tally = self._tally(stretch, sums)
                    weights = tally["rows"][:, -2 * self._k : -self._k].sum(axis=1).clip(0)
                    weight += weights if "weight" in tally["blocks"] else tally["rows"][:, 0]
                    tallies[day].append(
                        tally | {"fingerprint": key.partition("-")[0], "slots": slots}
                    )
                    models[key.partition("-")[0]] = day
            both = np.union1d(slots, self._counts.get(day, (slots,))[0])
            counts = sums_of((slots, np.column_stack([sums[:, :3], weight])), both, 4)
            self._counts[day] = (both, counts + sums_of(self._counts.get(day), both, 4))
        write_table(self._db, f"{_PERIODS}.days.counts", self._counts)
        write_table(self._db, f"{_PERIODS}.days.tallies", tallies)
        write_table(self._db, f"{_PERIODS}.days.presolved", self._solved)
        return models

    def _tally(self, stretch: Plain, sums: Floats) -> Plain:
        names = {"blend": self._settings.blend_reads, "pred": "cc"}
        columns = [stretch["start"]]
        blocks = {}
        at = stretch["start"] + 1
        for name, width in stretch["blocks"].items():
            if name not in _NO_METHODS:
                blocks[names.get(name, name)] = width
                columns += range(at, at + width)
            at += width
        return {"version": stretch["version"], "blocks": blocks, "rows": sums[:, columns]}

    def _take_labels(self) -> None:
        """Let a day go by its label rows if it still has them all, and otherwise by its sums."""
        stored = self._db.execute("select first, block from label_rows").fetchall()
        blocks = {first: codec.decode(blob) for first, blob in stored}
        blocks = {first: x for first, x in blocks.items() if x["expected"] is not None}
        guesses = {}
        folded = {}
        for day in self._expected.keys() & self._counts.keys():
            slots, sums, *_ = self._expected[day]
            records, _, _, total = sums_of(self._counts[day], slots, 4).T
            amount = (np.maximum(total, 1e-100) / np.maximum(records, 1))[:, None]
            chosen, scores = np.split(sums, [1], axis=1)
            weight = scores.sum(axis=1, keepdims=True)
            # Their spread was not kept. One that is too large lets no sample look strange.
            spread = [weight, 1e6 * weight, scores, scores, 0 * scores, 0 * scores]
            guesses[day] = (slots, np.hstack([weight / amount, chosen, weight, *spread]))
            rows = sum(np.count_nonzero(self._on(day, x) & _counts(x)) for x in blocks.values())
            if day in self._labels and round(self._labels[day][1][0, 0]) != rows:
                labels = sums_of(self._labels[day], slots, 3 + 7 * self._k)
                means = scores / np.maximum(weight, 1e-100)
                folded[day] = (slots, sums_of_survey(labels, means, amount).rows)
        write_table(self._db, f"{_PERIODS}.days.guesses", guesses)
        write_table(self._db, f"{_PERIODS}.days.folded", folded)
        for first, block in blocks.items():
            for day in folded:
                block["expected"][self._on(day, block)] = np.nan
            self._db.execute("replace into label_rows values (?, ?)", (first, codec.encode(block)))

    def _on(self, day: int, block: Plain) -> Bools:
        return (block["ts"] >= self._start(day)) & (block["ts"] < self._start(day + 1))

    def _figure(self, kind: str, span: range) -> Plain:
        """A closed period, with the intervals, the evidence and the use of labels of version 2."""
        settings = self._settings
        k = self._k
        within = [day for day in span if day in self._counts]
        slots = np.unique(np.concatenate([self._counts[day][0] for day in within]))

        def by_day(table: Mapping[int, Any], width: int) -> Floats:
            return np.stack([sums_of(table.get(day), slots, width) for day in within])

        days = Presolved.of(by_day(self._solved, 5 + 10 * k))
        guesses = by_day(self._expected, 1 + k)
        sums = by_day(
            {day: x for day, x in self._labels.items() if day not in self._biased}, 3 + 7 * k
        )
        total = Presolved(*(column.sum(axis=0) for column in days))
        labelled, weight = _estimate(days, guesses[..., 1:], sums, settings.min_labels)
        part = weight / np.maximum(total.weight, 1e-100)
        used = {
            "reached": np.where(weight > 0.9 * total.weight, 1, part),
            **dict.fromkeys(("mean_scores", "rest", "shares"), labelled.shares),
            "bounds": _bounds(labelled, settings.confidence),
            "uncertainty": np.stack(list(vars(labelled).values())),
        }
        start, end = (self._midnight(day).isoformat() for day in (span.start, span.stop))
        return {
            "period": kind,
            "first": span.start,
            "stop": span.stop,
            "start": start.replace("+00:00", "Z"),
            "end": end.replace("+00:00", "Z"),
            "end_time": self._start(span.stop),
            "timezone": settings.timezone,
            "days": len(within),
            "covers": 1.0,
            "terms": {
                "classes": self._identity["classes"],
                "is_by_amount": bool(self._identity.get("weight_by")),
                "confidence": settings.confidence,
                "min_records": settings.min_records,
                "min_labels": settings.min_labels,
                "labelled_methods": (settings.primary, "audited"),
            },
            "scored": self._scored(total)
            | {"slots": slots, "counts": by_day(self._counts, 4).sum(axis=0)},
            "labelled": {
                "labels": sums[..., 0].sum(axis=0),
                "chosen": guesses[..., 0].sum(axis=0),
                "used": used,
            },
            "revision": 0,
        }

    def _scored(self, total: Presolved) -> Plain:
        settings = self._settings
        methods: dict[str, Plain] = {}
        for key, sums in (("cc", total.cc), ("pcc", total.pcc)):
            if key in settings.methods:
                whole = sums.sum(axis=1, keepdims=True)
                shares = sums / np.where(whole > 0, whole, np.nan)
                methods[key] = {"records": total.records, "shares": shares, "bounds": None}
        plain = Uncertainty.of_sums(total.uncertainty)
        primary = settings.primary_without_labels
        bounds = _bounds(plain, settings.confidence)
        methods[primary] = {"records": total.records, "shares": plain.shares, "bounds": bounds}
        evidence = np.where(total.drifted > 0.1 * total.weight, _DRIFTED, _SCORES)
        evidence[2 * total.unchecked >= total.weight] = _UNCHECKED
        return {
            "methods": methods,
            "primary": np.where(np.isnan(plain.shares[:, 0]), -1, list(methods).index(primary)),
            "evidence": evidence,
            "uncertainty": np.stack(list(vars(plain).values())),
            "misfit": np.full(len(evidence), np.nan),
            "own_reference": None,
            "versions": {},
            "models": [],
        }


def _counts(block: Plain) -> Bools:
    """Which of a block's labels count in a period."""
    amounts = 1 if block["amount"] is None else block["amount"]
    return (block["weight"] * amounts > 0) & ~np.isnan(block["expected"][:, 0])


def _bounds(estimate: Uncertainty, confidence: float) -> Floats:
    """An interval in which drift has normal tails."""
    ratio = ndtri(0.5 + confidence / 2) / drift_quantile(confidence)
    return np.stack(
        replace(estimate, drift=ratio**2 * estimate.drift).interval(confidence), axis=-1
    )


def _estimate(
    days: Presolved, chances: Floats, labels: Floats, least: int
) -> tuple[Uncertainty, Floats]:
    """An estimate in which days with labels go by those, and the weight of such days."""
    sums = days.uncertainty
    sampled = (labels[:, 0, 0] > 0.5) & (labels[:, 0, 1] > 0)
    if not sampled.any():
        return Uncertainty.of_sums(sums.sum(axis=0)), np.zeros(sums.shape[1])
    factors = chances[sampled, 0].sum(axis=1) / labels[sampled, 0, 1]
    guess = chances[sampled].sum(axis=0) + 1e-100
    records = days.records[sampled].sum(axis=0).clip(1)
    weight = days.weight[sampled].sum(axis=0)
    estimate = _surveyed(
        labels[sampled], factors, guess / guess.sum(axis=1)[:, None], records[:, None]
    )
    enough = labels[sampled, :, 0].sum(axis=0) > least - 0.5
    chosen = np.where(enough[:, None], estimate.sums(weight), sums[sampled].sum(axis=0))
    return Uncertainty.of_sums(chosen + sums[~sampled].sum(axis=0)), weight * enough


def _surveyed(rows: Floats, factors: Floats, expected: Floats, records: Floats) -> Uncertainty:
    once, twice = (np.tensordot(factors**power, rows, 1) for power in (1, 2))
    total = np.maximum(once[:, 1:2], 1e-100)
    residuals, _, _, own_squares, mistakes, _, own_doubts = np.split(once[:, 3:], 7, axis=1)
    _, leverage, squares, _, _, doubts, _ = np.split(twice[:, 3:], 7, axis=1)
    correction = residuals / total
    unlabelled = 1 - own_squares / np.maximum(squares, 1e-100)
    seen = (squares - 2 * correction * leverage + correction**2 * twice[:, 2:3]) * unlabelled
    foreseen = (doubts - own_doubts).clip(0)
    imagined = (foreseen / np.maximum(mistakes, 1e-100)) ** 2
    each = records * (np.maximum(seen, foreseen) + imagined) / total**2
    centre = expected + correction
    shares = np.maximum(centre, 1e-12)
    shares /= shares.sum(axis=1, keepdims=True)
    lean = (1 - 2 * shares) / np.maximum(np.minimum(shares, 1 - shares), 1e-12)
    in_class = np.maximum(each * (1 + lean * (1 - shares)), 0)
    rest = np.maximum(each * (1 - lean * shares), 0)
    none = np.zeros_like(shares)
    return Uncertainty(shares, centre, in_class, rest, none, none, none + records, none)
