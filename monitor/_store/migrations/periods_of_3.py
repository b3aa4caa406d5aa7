"""The days and the closed periods of version 3, with the problems' rows joined.

Each problem numbered its own segments. The first problem's numbers are kept.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from mlquantify.typing import Array, Floats, Ints
from monitor._store.migrations.plain import Plain, basis_of, read_table, write_part, write_table
from monitor._store.migrations.problems_of_3 import STREAM, OldEngines, by_row, moved_blocks

_ANY = ("not __any__", "__any__")
_OTHER = "__other__"
_SUMS = {
    "guesses": ".guesses",
    "folded": "/labels.gold",
    "folded_answers": "/labels.answers",
    "folded_outcomes": "/outcomes.gold",
    "folded_outcome_answers": "/outcomes.answers",
}
_REJECTED = 1
"""The column of a slot's counts that has gone."""
_EVER = 1 << 62
_DAYS_KEPT = 431
_KEPT = ("first", "stop", "start", "end", "end_time", "timezone", "days", "covers")


def migrate(old: OldEngines) -> None:
    if periods := old.parts("periods")[0]:
        _days(old, periods)
        _gaps(old.db, periods["gaps"])
        _ledger(old, periods)


def _days(old: OldEngines, periods: Plain) -> None:
    db = old.db
    days = old.parts("periods.days")
    basis = basis_of(old.identities[0])
    key = f"days/{blake2b(msgspec.json.encode(basis), digest_size=6).hexdigest()}"
    raw = [(day, problem) for problem, x in enumerate(days) for day in x.get("raw", ())]
    write_part(db, key, {"raw": raw, "version_slots": days[0].get("version_slots", {})})
    write_table(db, f"{key}.segments", days[0]["segments"])
    numbers = [_slot_numbers(days[0], other) for other in days]

    def slots(problem: int, before: Ints) -> Ints:
        return np.array([numbers[problem].get(slot, -1) for slot in before.tolist()])

    for source, target in _SUMS.items():
        old.join_tables(f"periods.days.{source}", key + target, slots=slots)
    for name in ("guesses_by_hour", "folded_by_hour"):
        old.join_tables(f"periods.days.{name}", f"{key}.{name}")
    old.rename_table(f"{STREAM}.engine.periods.days.presolved", f"{key}.presolved")
    write_table(db, f"{key}.tallies", _tallies(old, slots))
    counts = old.tables("periods.days.counts")[0]
    kept = {day: (rows, np.delete(x, _REJECTED, axis=1)) for day, (rows, x, *_) in counts.items()}
    write_table(db, f"{key}.counts", kept)
    write_table(db, "left_out.counts", {day: _left_out(x[1]) for day, x in counts.items()})

    folded = read_table(db, f"{key}/labels.gold").items()
    dropped = Counter({day: round(cells[1][0, 0]) for day, cells in folded})
    new: Plain = {
        "bases": [basis],
        "models": {old.whole(name): day for name, day in periods["models"].items()},
        "dropped_labels": dict(dropped + Counter(periods.get("dropped_labels"))),
    }
    if counts and _has_dropped_days(old, min(counts)):
        new["dropped_before"] = min(counts)
    write_part(db, "periods", new)
    write_table(db, "periods.midnights", periods["midnights"])


def _has_dropped_days(old: OldEngines, first: int) -> bool:
    """Version 3 dropped the oldest, and all of them when the classes changed."""
    closed = old.tables("periods.closed_days")[0]
    return len(closed) >= _DAYS_KEPT or min(closed, default=first) < first


def _left_out(counts: Floats) -> dict[str, int]:
    """Version 3 did not keep the reasons."""
    return {"rejected": n} if (n := round(counts[0, _REJECTED])) else {}


def _gaps(db: sqlite3.Connection, spans: list[list[int]]) -> None:
    """The first span lasted until the stream's first record."""
    began = spans[0][1]
    write_part(db, "gaps", {"began": began if began < _EVER else None, "suspect": spans[1:]})


def _ledger(old: OldEngines, periods: Plain) -> None:
    """Version 3 knew from which day on periods were not final, and when those days had closed."""
    write_part(old.db, "ledger", {"newest": periods["newest"]})
    segments = [days["segments"] for days in old.parts("periods.days")]
    waits = periods.get("waits", ())
    for kind in ("days", "weeks", "months"):
        tables = old.tables(f"periods.closed_{kind}")
        closed = {}
        for first in tables[0]:
            each = [(x[first], of) for x, of in zip(tables, segments, strict=True) if first in x]
            period = closed[first] = _period(old, each)
            later = ((time, patience) for day, time, patience in waits if day >= period["stop"])
            closed_at, patience = next(later, (_EVER, 0))  # which stands for now
            is_final = period["stop"] <= periods.get("final_before", -_EVER)
            period |= {"closed_at": closed_at, "waits": (0, patience)}
            period |= {"is_settled": is_final, "is_final": is_final}
        write_table(old.db, f"ledger.closed_{kind}", closed)


def _segment(stored: Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    return tuple(map(tuple, stored))


def _slot_numbers(first: Plain, other: Plain) -> dict[int, int]:
    """The first problem's slot for each of another's."""
    known = {_segment(segment): slot for slot, segment in first["segments"].items()}
    numbers = {}
    for slot, (fields, key) in other["segments"].items():
        pooled = known.get(_segment([fields, [_OTHER] * len(fields)]), -1)
        numbers[slot] = known.get(_segment([fields, key]), pooled)
    versions = first.get("version_slots", {})
    return numbers | {
        x: versions.get(name, -1) for name, x in other.get("version_slots", {}).items()
    }


def _tallies(old: OldEngines, slots: Callable[[int, Ints], Ints]) -> dict[int, list[Plain]]:
    by_source = defaultdict[tuple[int, str, str], list[tuple[int, Plain]]](list)
    for problem, table in enumerate(old.tables("periods.days.tallies")):
        for day, tallies in table.items():
            for tally in tallies:
                by_source[day, old.whole(tally["fingerprint"]), tally["version"]].append(
                    (problem, tally)
                )
    joined = defaultdict[int, list[Plain]](list)
    for (day, fingerprint, version), each in by_source.items():
        blocks: dict[str, int] = {}
        for name, width in chain.from_iterable(tally["blocks"].items() for _, tally in each):
            blocks[name] = max(blocks.get(name, 0), width)
        rows, sums = old.cells(
            [
                (i, slots(i, x["slots"]), moved_blocks(x["rows"], x["blocks"], blocks))
                for i, x in each
            ]
        )
        source = {"fingerprint": fingerprint, "version": version, "blocks": blocks}
        joined[day].append(source | {"rows": rows, "sums": sums})
    return joined


def _period(old: OldEngines, each: list[tuple[Plain, Plain]]) -> Plain:
    """One period from each problem's figure, which comes with that problem's segments."""
    figures = [figure for figure, _ in each]
    first = figures[0]
    names = [
        [_segment(segments[slot]) for slot in x["scored"]["slots"].tolist()] for x, segments in each
    ]
    orders = [np.array([x.index(name) if name in x else -1 for name in names[0]]) for x in names]

    def joined(arrays: Sequence[Array | None], fill: Any, shape: tuple[int, ...] = ()) -> Array:
        """By row. What a problem lacks is filled in."""
        parts = [np.full((len(orders[0]), *shape), fill) for _ in arrays]
        for part, array, order in zip(parts, arrays, orders, strict=True):
            if array is not None:
                part[order >= 0] = array[order[order >= 0]]
        return by_row(parts)

    k = len(first["terms"]["classes"])
    scored = _scored(old, [figure["scored"] for figure in figures], joined, k)
    counts = scored["counts"]
    part = {
        "terms": _terms(old, [figure["terms"] for figure in figures]),
        "scored": scored | {"segments": names[0], "counts": np.delete(counts, _REJECTED, axis=1)},
        "labelled": _labelled([figure["labelled"] for figure in figures], joined, k),
    }
    return {key: first[key] for key in _KEPT} | {
        "kind": first["period"],
        "parts": [part],
        "left_out": _left_out(counts),
        "is_open": False,
        "revision": max(figure["revision"] for figure in figures),
    }


def _terms(old: OldEngines, each: list[Plain]) -> Plain:
    first = each[0]
    is_multi_label = tuple(first["classes"]) == _ANY
    classes = [terms["classes"][1] for terms in each] if is_multi_label else first["classes"]
    weight_by = old.identities[0].get("weight_by") or "weight"
    return first | {
        "basis": (classes, is_multi_label, weight_by if first["is_by_amount"] else None),
        "labelled_methods": max((terms["labelled_methods"] for terms in each), key=len),
    }


def _scored(old: OldEngines, each: list[Plain], joined: Callable[..., Array], k: int) -> Plain:
    keys = list(
        dict.fromkeys(
            key for x in sorted(each, key=lambda x: -len(x["methods"])) for key in x["methods"]
        )
    )
    methods = {}
    for key in keys:
        shown = [x["methods"].get(key, {}) for x in each]
        has_bounds = any(x.get("bounds") is not None for x in shown)
        methods[key] = {
            "records": joined([x.get("records") for x in shown], 0.0),
            "shares": joined([x.get("shares") for x in shown], np.nan, (k,)),
            "bounds": joined([x.get("bounds") for x in shown], np.nan, (k, 2))
            if has_bounds
            else None,
        }
    primaries = [np.array([*map(keys.index, x["methods"]), -1])[x["primary"]] for x in each]
    return {key: each[0][key] for key in ("slots", "counts", "own_reference")} | {
        "methods": methods,
        "primary": joined(primaries, -1),
        "evidence": joined([x["evidence"] for x in each], 0),
        "uncertainty": joined([x["uncertainty"].swapaxes(0, 1) for x in each], np.nan, (8, k)),
        "misfit": joined([x["misfit"] for x in each], np.nan),
        "versions": _versions(
            [{old.whole(name): x for name, x in y["versions"].items()} for y in each], k
        ),
        "models": list(dict.fromkeys(map(old.whole, each[0]["models"]))),
    }


def _versions(each: list[dict[str, Plain]], k: int) -> list[Plain]:
    """Each model version's estimate, which was stored as JSON."""
    versions = []
    for name, first in each[0].items():
        shares = np.full((len(each), k), np.nan)
        bounds = np.full((len(each), k, 2), np.nan)
        for problem, by_name in enumerate(each):
            for key, array in (("estimate", shares), ("interval", bounds)):
                if values := by_name.get(name, {}).get(key):
                    array[problem] = list(values.values())
        estimate = {"records": np.zeros(len(each)), "shares": shares}
        estimate |= {} if np.isnan(bounds).all() else {"bounds": bounds}
        versions.append({"name": name, "traffic": first["traffic"], "estimate": estimate})
    return versions


def _labelled(each: list[Plain], joined: Callable[..., Array], k: int) -> Plain:
    golds = [x.get("used") or {} for x in each]
    votes = [x.get("unchecked") or {} for x in each]
    answers = [
        np.column_stack([*x["answers"].values()]) if x.get("answers") else None for x in each
    ]
    correction = None
    if any(golds) or any(votes):
        correction, by_votes = (_correction(source, joined, k) for source in (golds, votes))
        correction["is_gold"] = correction["reached"] > 0
        for key, values in by_votes.items():
            correction[key][~correction["is_gold"]] = values[~correction["is_gold"]]
    return {
        "labels": joined([x["labels"] for x in each], 0.0),
        "chosen": joined([x["chosen"] for x in each], 0.0),
        "is_biased": any(x.get("is_biased") for x in each),
        "answers": joined(answers, 0.0, (4,)) if any(x is not None for x in answers) else None,
        "correction": correction,
        "factors": [
            {
                "expansions": x.get("expansions", {}),
                "judged_expansions": x.get("first_expansions", {}),
                "lines": x.get("lines", {}),
            }
            for x in golds
        ],
    }


def _correction(each: list[Plain], joined: Callable[..., Array], k: int) -> Plain:
    shapes = {"mean_scores": (k,), "rest": (k,), "trust": (k,), "skipped": ()}
    shapes |= {"bounds": (k, 2), "ranges": (k, 2)}
    correction = {
        key: joined([x.get(key) for x in each], np.nan, shape) for key, shape in shapes.items()
    }
    uncertainties = [x["uncertainty"].swapaxes(0, 1) if x else None for x in each]
    qualities = [
        None if x.get("quality") is None else np.moveaxis(x["quality"], 0, 2) for x in each
    ]
    return correction | {
        "reached": joined([x.get("reached") for x in each], 0.0),
        "uncertainty": joined(uncertainties, np.nan, (8, k)),
        "quality": joined(qualities, np.nan, (k, 3, 3)),
        "has_quality": joined(
            [x if x is None else np.ones(len(x), bool) for x in qualities], False
        ),
    }
