"""The days and the closed periods of version 3, with the problems' rows joined.

Each problem numbered its own segments. The first problem's numbers are kept.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mlquantify.typing import Array, Ints
from monitor._store.migrations.plain import Plain, write_part, write_table
from monitor._store.migrations.problems_of_3 import STREAM, OldEngines, by_row, moved_blocks

_ANY = ("not __any__", "__any__")
_OTHER = "__other__"
_SUMS = {
    "guesses": "days.guesses",
    "folded": "days/labels.gold",
    "folded_answers": "days/labels.answers",
    "folded_outcomes": "days/outcomes.gold",
    "folded_outcome_answers": "days/outcomes.answers",
}
_KEPT = ("first", "stop", "start", "end", "end_time", "timezone", "days", "covers")


def migrate(old: OldEngines) -> None:
    db = old.db
    periods = old.parts("periods")[0]
    days = old.parts("periods.days")
    if not periods:
        return
    models = {old.whole(name): day for name, day in periods["models"].items()}
    write_part(db, "periods", periods | {"models": models})
    raw = [(day, problem) for problem, x in enumerate(days) for day in x.get("raw", ())]
    write_part(
        db, "days", days[0] | {"raw": raw, "dropped_labels": periods.get("dropped_labels", {})}
    )
    numbers = [_slot_numbers(days[0], other) for other in days]

    def slots(problem: int, before: Ints) -> Ints:
        return np.array([numbers[problem].get(slot, -1) for slot in before.tolist()])

    for source, target in _SUMS.items():
        old.join_tables(f"periods.days.{source}", target, slots=slots)
    for name in ("guesses_by_hour", "folded_by_hour"):
        old.join_tables(f"periods.days.{name}", f"days.{name}")
    for name in ("counts", "presolved"):
        old.rename_table(f"{STREAM}.engine.periods.days.{name}", f"days.{name}")
    write_table(db, "days.tallies", _tallies(old, slots))
    for kind in ("days", "weeks", "months"):
        tables = old.tables(f"periods.closed_{kind}")
        closed = {}
        for first in tables[0]:
            each = [
                (table[first], x["segments"])
                for table, x in zip(tables, days, strict=True)
                if first in table
            ]
            closed[first] = _period(old, each)
        write_table(db, f"periods.closed_{kind}", closed)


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

    terms = first["terms"] | {"is_multi_label": tuple(first["terms"]["classes"]) == _ANY}
    if terms["is_multi_label"]:
        terms["classes"] = [figure["terms"]["classes"][1] for figure in figures]
        terms["labelled_methods"] = max((x["terms"]["labelled_methods"] for x in figures), key=len)
    k = len(first["terms"]["classes"])
    scored = _scored(old, [figure["scored"] for figure in figures], joined, k)
    return {key: first[key] for key in _KEPT} | {
        "kind": first["period"],
        "terms": terms,
        "scored": scored | {"segments": names[0]},
        "labelled": _labelled([figure["labelled"] for figure in figures], joined, k),
        "is_open": False,
        "revision": max(figure["revision"] for figure in figures),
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
