"""A comparison, as the ``compare`` command prints it."""

from collections.abc import Iterable
from math import isfinite

from mlquantify.multilabel import ANY
from mlquantify.typing import Floats
from monitor._base.errors import InputError, listed
from monitor._base.logs import printable
from monitor._base.shares import move_text, share_text, span_text
from monitor._data.comparison import DIRECTION_NAMES, Comparison, Parts, Side
from monitor._outputs.comparison_words import (
    ADJUSTED,
    cause_sentence,
    change_sentence,
    comparison_notes,
    is_adjusted,
    move_span,
    ranked_parts,
)
from monitor._outputs.qualifiers import Qualified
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
        shares = [Qualified(side.figures).share(side.row, each) for side in sides.values()]
        cells = [
            (share_text(x.share), span_text(*x.interval) if x.interval else "") for x in shares
        ]
        cells += [(move_text(gap[0]), move_span(gap)), _ratio(ratio)]
        figures, bounds = zip(*cells, strict=True)
        if any(share.evidence == "uncorrected" for share in shares):
            bounds = (*bounds[:2], "", "")
        rows.append([each, *figures])
        if any(bounds):
            rows.append(["", *bounds])
        if any(ranges := [x.range for x in shares]):
            rows.append(["with the skipped", *(span_text(*x) if x else "" for x in ranges), "", ""])
    lines = [printable(f"{key}: {_about(side, name)}") for key, side in sides.items()]
    lines.append(table_text(["class", "a", "b", "b less a, points", "b over a"], rows))
    sentence = change_sentence(result, name, f"The share of {name!r} in b", "in a")
    lines.append(printable(sentence))
    ways = zip(classes, result.changed.tolist(), strict=True)
    moved = [f"{each!r} is {DIRECTION_NAMES[way]}" for each, way in ways if way and each != name]
    if moved and len(classes) > 2:
        lines.append(printable(f"Of the others, {', '.join(moved)}."))
    if result.parts:
        c = classes.index(name)
        lines += [printable(cause_sentence(result, c)), _parts_table(result.parts, c, name)]
    return "\n".join([*lines, *map(printable, comparison_notes(result, classes))])


def _about(side: Side, name: str) -> str:
    figures = side.figures
    share = Qualified(figures).share(side.row, name)
    within = "".join(f", {field}={value}" for field, value in figures.named(side.row).items())
    marks = ["final"] if side.period.is_final else []
    marks += [x.label for x in share.qualifiers if x.name != share.evidence]
    return (
        f"{str(figures.start)[:10]} until before {str(figures.end)[:10]} ({side.period.timezone})"
        f"{within}; {share.counts}, evidence {', '.join([share.evidence, *marks])}"
    )


def _ratio(triple: Floats) -> tuple[str, str]:
    estimate, lower, upper = (f"{x:.2f}" if isfinite(x) else "any" for x in triple)
    return (estimate, f"{lower} to {upper}") if isfinite(triple[0]) else ("-", "")


def _parts_table(parts: Parts, c: int, name: str) -> str:
    order = ranked_parts(parts, c)
    rows = [
        {
            "segment": " / ".join(parts.segments[i]),
            "traffic": span_text(*parts.traffic[i]),
            "share": _between(parts.own_shares(i, name)),
            "adjusted": _between(parts.shares_of(i, c)),
            "own share adds": move_text(parts.own[i, c, 0]),
            "mix adds": move_text(parts.mix[i, c]),
        }
        for i in order[:_PARTS_SHOWN]
    ]
    if others := order[_PARTS_SHOWN:]:
        rest = {
            "segment": f"{len(others):,} others",
            "own share adds": move_text(parts.own[others, c, 0].sum()),
            "mix adds": move_text(parts.mix[others, c].sum()),
        }
        rows.append(rest)
    differs = is_adjusted(parts, c, name)
    headings = [heading for heading in rows[0] if differs or heading != "adjusted"]
    table = table_text(headings, [[row.get(heading, "") for heading in headings] for row in rows])
    return f"{table}\n{ADJUSTED}" if differs else table


def _between(shares: Iterable[float | None]) -> str:
    return " to ".join("-" if share is None else share_text(max(share, 0)) for share in shares)
