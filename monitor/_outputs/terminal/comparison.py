"""A comparison, as the ``compare`` command prints it."""

from math import isfinite, isnan

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed
from monitor._base.logs import printable
from monitor._base.shares import move_text, share_text, span_text
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Parts, Side
from monitor._data.evidence import EVIDENCE
from monitor._outputs.comparison_words import (
    cause_sentence,
    change_sentence,
    comparison_notes,
    move_span,
    ranked_parts,
)
from monitor._outputs.terminal.text_table import table_text

_PARTS_SHOWN = 10


def comparison_text(result: Comparison, name: str | None) -> str:
    """``name`` is the class to explain. By default it is the rarest."""
    sides = {"a": result.a, "b": result.b}
    classes = result.classes
    if name is not None and name not in classes:
        raise InputError(f"--class: there is no {name!r}, only {listed(classes)}")
    name = name or (ANY if ANY in classes else min(classes, key=lambda x: result.a.headline(x)[0]))
    rows = []
    for each, gap, ratio in zip(classes, result.difference, result.ratio, strict=True):
        cells = [_share(side, each) for side in sides.values()]
        cells += [(move_text(gap[0]), move_span(gap)), _ratio(ratio)]
        figures, bounds = zip(*cells, strict=True)
        rows += [[each, *figures], ["", *bounds]]
        if any(ranges := [side.skip_range(each) for side in sides.values()]):
            rows.append(["with the skipped", *(span_text(*x) if x else "" for x in ranges), "", ""])
    lines = [printable(f"{key}: {_about(side)}") for key, side in sides.items()]
    lines.append(table_text(["class", "a", "b", "b less a, points", "b over a"], rows))
    sentence = change_sentence(result, name, f"The share of {name!r} in b", "that in a")
    lines.append(printable(sentence))
    ways = zip(classes, result.changed.tolist(), strict=True)
    moved = [f"{each!r} is {DIRECTION_NAMES[way]}" for each, way in ways if way and each != name]
    if moved and len(classes) > 2:
        lines.append(printable(f"Of the others, {', '.join(moved)}."))
    if result.parts:
        c = classes.index(name)
        lines += [printable(cause_sentence(result.parts, c)), _parts_table(result.parts, c)]
    return "\n".join([*lines, *comparison_notes(result)])


def _about(side: Side) -> str:
    figures = side.figures
    period = side.period
    within = "".join(f", {field}={value}" for field, value in figures.named(side.row).items())
    state = "open" if period.is_open else "final" if period.is_final else "not final"
    return (
        f"{str(figures.start)[:10]} until before {str(figures.end)[:10]} ({period.timezone})"
        f"{within}; {figures.records[side.row]:,.0f} records, {period.labels[side.row]:,.0f} "
        f"labels, evidence {EVIDENCE[figures.evidence[side.row]]}, {state}"
    )


def _share(side: Side, name: str) -> tuple[str, str]:
    share, lower, upper = side.headline(name)
    return share_text(share), "" if isnan(lower) else span_text(lower, upper)


def _ratio(triple: Floats) -> tuple[str, str]:
    estimate, lower, upper = (f"{x:.2f}" if isfinite(x) else "any" for x in triple)
    return (estimate, f"{lower} to {upper}") if isfinite(triple[0]) else ("-", "")


def _parts_table(parts: Parts, c: int) -> str:
    order = ranked_parts(parts, c)
    rows = [
        [
            " / ".join(parts.segments[i]),
            span_text(*parts.traffic[i]),
            " to ".join("-" if x is None else share_text(max(x, 0)) for x in parts.shares_of(i, c)),
            move_text(parts.own[i, c, 0]),
            move_text(parts.mix[i, c]),
        ]
        for i in order[:_PARTS_SHOWN]
    ]
    if others := order[_PARTS_SHOWN:]:
        sums = (parts.own[others, c, 0].sum(), parts.mix[others, c].sum())
        rows.append([f"{len(others):,} others", "", "", *map(move_text, sums)])
    return table_text(["segment", "traffic", "share", "own share adds", "mix adds"], rows)
