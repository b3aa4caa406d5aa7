"""Recomputes a published period from its folder alone."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from math import isfinite, isnan, nan
from pathlib import Path

import numpy as np

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._base.errors import InputError, quoted
from monitor._data.batch import OTHER
from monitor._publishing import folder
from monitor._publishing.folder import Figure
from monitor._publishing.formula import AuditRow, by_formula

_TOLERANCE = 1e-6
_SHOWN = 10
_SHIELD = re.compile(r"^'(?=[-=+@\t\r])")
"""Our CSV puts an apostrophe before text that a spreadsheet would run."""
_NUMBERS = re.compile(r"amount|(audit|judged)_probability|(score|votes)_.*")

TableRow = dict[str, str]
_Triples = dict[str, Floats]
"""Each class's share and bounds. What the formula does not give is NaN."""


@dataclass
class Verification:
    agreeing: list[tuple[str, str, Floats]] = field(default_factory=list)
    """The segment, class and triple of each share that was recomputed, and is as published."""
    differences: list[str] = field(default_factory=list)
    not_recomputed: int = 0
    """Shares that do not rest on the folder's labels."""


def verify(path: Path) -> tuple[Figure, Verification]:
    figure = folder.read_figure(path)
    table = _read_table(path / folder.LABELS)
    verdict = Verification()
    if figure.get("checksum") != folder.checksum(figure):
        verdict.differences.append(f"{folder.FIGURE} has been changed since it was published")
    report = path / folder.REPORT
    if report.exists() and folder.digest(folder.read_text(report)) != figure.get("report_checksum"):
        verdict.differences.append(f"{folder.REPORT} has been changed since it was published")
    try:
        with np.errstate(all="ignore"):
            for period in (figure, *figure["segments"]):
                _compare(figure, period, table, verdict)
    except KeyError as error:
        raise InputError(f"{path}: its files lack {error}, so they are not as published") from None
    except (ValueError, TypeError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path}: its files are not as they were published: {error}") from None
    return figure, verdict


def _read_table(path: Path) -> list[TableRow]:
    text = folder.read_text(path).lstrip()
    header = re.match(r'"?id"?([,;\t])', text)
    if not header:
        raise InputError(f"{path} does not start with the header that `publish` wrote")
    rows = csv.DictReader(io.StringIO(text, newline=None), delimiter=header[1], restval="")
    table = []
    try:
        for row in rows:
            place = f"{path}, line {rows.line_num}"
            table.append({key: _cell(key, text, place) for key, text in row.items() if key})
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}") from None
    return table


def _cell(column: str, text: str, place: str) -> str:
    """A cell as it was written. A spreadsheet may have saved it with a decimal comma."""
    text = _SHIELD.sub("", text)
    try:
        if text and column == "day":
            date.fromisoformat(text)
        elif text and _NUMBERS.fullmatch(column):
            text = text.replace(",", ".")
            if not isfinite(float(text)):
                raise ValueError(text)
    except ValueError:
        form = "a date such as 2025-03-10" if column == "day" else "a number"
        raise InputError(
            f"{place}: {quoted(column)} is {quoted(text)}, and not {form}. If a spreadsheet has "
            "saved the file, use the one that was published."
        ) from None
    return text


def _compare(figure: Figure, period: Figure, table: list[TableRow], verdict: Verification) -> None:
    where = ", ".join(f"{name}={value}" for name, value in period["segment"].items())
    primary = period["primary"]
    shares = period["estimates"].get(primary, {})
    rows = [row for row in table if _is_in(row, period["segment"])]
    counted = _most_labels(rows, shares, figure["multi_label"])
    is_pooled = where and any(OTHER in x["segment"].values() for x in figure["segments"])
    if shares and counted != period["labels"]:
        if is_pooled or figure["labels_without_rows"]:
            verdict.not_recomputed += len(shares)
            return
        problem = f"{period['labels']:,} labels were published, but {counted:,} have rows"
        verdict.differences.append(f"{where or 'the whole stream'}: {problem}")
    recomputed = _recomputed(figure, period, rows) if counted else {}
    for name, share in shares.items():
        if (found := recomputed.get(name)) is None:
            verdict.not_recomputed += 1
            continue
        published = np.array([share, *period["intervals"][primary][name]])
        if np.isnan(found[0]) or (np.abs(found - published) > _TOLERANCE).any():
            verdict.differences.append(
                f"{where or 'the whole stream'}, {name}: {_text(published)} was published, but the "
                f"labels give {_text(found)}"
            )
        else:
            verdict.agreeing.append((where, name, found))


def _text(triple: Floats) -> str:
    share, lower, upper = triple
    return f"{share:.4%}" + ("" if isnan(lower) else f" ({lower:.4%} to {upper:.4%})")


def _is_in(row: TableRow, segment: Mapping[str, str]) -> bool:
    """A row that was split by other fields is in none of these segments."""
    values = {
        key.removeprefix("segment_"): x for key, x in row.items() if key.startswith("segment_")
    }
    return not segment or _filled(values) == _filled(segment)


def _filled(values: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _most_labels(rows: list[TableRow], classes: Iterable[str], is_multi_label: bool) -> int:
    columns = [f"label_{name}" for name in classes] if is_multi_label else ["label"]
    by_part = defaultdict[str, Counter[str]](Counter)
    for row in rows:
        if row["audit_probability"] and float(row["amount"]):
            by_part[row.get("part", "")].update(column for column in columns if row.get(column))
    return sum(max(counts.values(), default=0) for counts in by_part.values())


def _recomputed(figure: Figure, period: Figure, rows: list[TableRow]) -> _Triples:
    """Average the parts, if it has several, and allow for the records that it lacks. A part that
    does not rest on labels is taken as it was published."""
    by_class = defaultdict[str, list[tuple[float, Floats]]](list)
    from_labels = set[str]()
    wholes = figure.get("parts", [figure])
    kinds = [(x.get("classes"), x.get("weight_by")) for x in wholes]
    for part in period.get("parts", [period]):
        number = kinds.index((part.get("classes"), part.get("weight_by")))
        own = [row for row in rows if int(row.get("part", 0)) == number]
        found = _of_part(figure, wholes[number], part, own)
        from_labels |= found.keys()
        for name, triple in (_as_published(part) | found).items():
            by_class[name].append((part.get("traffic", 1.0), triple))
    triples = {}
    for name in from_labels:
        traffic, each = zip(*by_class[name], strict=True)
        triple = triples[name] = np.average(each, axis=0, weights=traffic)
        missing = period.get("missing_part", {}).get(name, 0)
        triple[1:] = (1 - missing) * triple[1:] + [0, missing]
    return triples


def _as_published(part: Figure) -> _Triples:
    primary = part["primary"]
    bounds = part["intervals"].get(primary, {})
    shares = part["estimates"].get(primary, {})
    return {name: np.array([x, *bounds.get(name, (nan, nan))]) for name, x in shares.items()}


def _of_part(figure: Figure, whole: Figure, part: Figure, rows: list[TableRow]) -> _Triples:
    if "labelling" not in part:
        return {}
    if not figure["multi_label"]:
        labelling = part["labelling"]
        problem = [_row(x, x["label"], _scores(x, labelling)) for x in rows]
        return _of_problem(problem, whole["labelling"], labelling, figure["confidence"])
    triples = {}
    for name, labelling in part["labelling"].items():
        without = next(iter(labelling["mean_scores"].keys() - {name}))
        problem = []
        for cells in rows:
            label = {"": "", "0": without, "1": name}[cells[f"label_{name}"]]
            score = float(cells[f"score_{name}"])
            problem.append(_row(cells, label, {without: 1 - score, name: score}))
        factors = whole["labelling"][name]
        triples[name] = _of_problem(problem, factors, labelling, figure["confidence"])[name]
    if (some := triples.get(ANY)) is not None:  # it lies between the largest label and their sum
        shown = _as_published(part) | triples
        others = [shown[name][0] for name in shown.keys() - {ANY}]
        is_all = len(shown) == sum(
            key.startswith("score_") and bool(x) for key, x in rows[0].items()
        )
        some[0] = np.clip(some[0], max(others, default=0), sum(others) if is_all else 1)
        some[1:] = np.minimum(some[1], some[0]), np.maximum(some[2], some[0])
    return triples


def _scores(cells: TableRow, labelling: Figure) -> dict[str, float]:
    return {name: float(cells[f"score_{name}"]) for name in labelling["mean_scores"]}


def _row(cells: TableRow, label: str, scores: dict[str, float]) -> AuditRow:
    def number(column: str) -> float:
        return float(cells.get(column) or 0)

    return AuditRow(
        day=cells["day"],
        amount=float(cells["amount"]),
        scores=scores,
        label=label,
        audit_probability=number("audit_probability"),
        judged_probability=number("judged_probability"),
        votes={name: number(f"votes_{name}") for name in scores},
    )


def _of_problem(
    rows: list[AuditRow], factors: Figure, labelling: Figure, confidence: float
) -> _Triples:
    """Where the labels reach only a part, the formula gives no interval."""
    weighty = (row for row in rows if row.amount)
    found = by_formula(weighty, factors, labelling["mean_scores"], confidence)
    if (reached := labelling["reached"]) == 1:
        moves = labelling.get("allowance", {})
        return {name: np.add(x, [0, *moves.get(name, (0, 0))]) for name, x in found.items()}
    rest = labelling["rest"]
    return {
        name: np.array([reached * share + (1 - reached) * rest[name], nan, nan])
        for name, (share, _, _) in found.items()
    }


def summary(figure: Figure, found: Verification) -> Iterator[str]:
    start = figure["start"][:10]
    yield f"{figure['stream']}: the {figure['period']} of {start}, revision {figure['revision']}"
    for where, name, triple in sorted(found.agreeing, key=lambda x: x[:2]):
        if not where:
            yield f"  {name}: {_text(triple)}"
    if found.differences:
        yield "It does NOT agree:"
        yield from (f"  {difference}" for difference in found.differences[:_SHOWN])
        if more := len(found.differences[_SHOWN:]):
            yield f"  and {more:,} more"
        return
    if found.agreeing:
        yield f"It agrees: {len(found.agreeing):,} shares were recomputed from the labels."
    if found.not_recomputed:
        yield (
            f"{found.not_recomputed:,} shares do not rest on these labels, and were NOT "
            "recomputed. They match the figure's checksum."
        )
