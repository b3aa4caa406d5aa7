"""A comparison in words, and as the ``compare`` command prints it."""

from mlquantify.multilabel import ANY
from monitor._base.logs import printable
from monitor._base.shares import move_text, share_text, span_text
from monitor._engine.windows import Document
from monitor._outputs.terminal.text_table import table_text

_PARTS_SHOWN = 10


def _span(triple: list[float]) -> str:
    return f"{move_text(triple[1])} to {move_text(triple[2])}"


def change_sentence(result: Document, name: str, subject: str, other: str) -> str:
    """``subject`` and ``other`` are what the shares of b and of a are called."""
    gap = result["difference"][name]
    sides = (result["a"], result["b"])
    before = sides[0]["estimates"][sides[0]["primary"]][name]
    size = f"{move_text(gap[0])} points ({_span(gap)}) from {share_text(before)}"
    if direction := result["changed"][name]:
        return f"{subject} is {'higher' if direction == 'up' else 'lower'} than {other}: {size}."
    if "uncorrected" in (x.get("evidence_by_class", {}).get(name, x["evidence"]) for x in sides):
        return f"Uncorrected figures cannot show a difference from {other}."
    if any(side.get("skips_matter") for side in sides):
        return f"Skipped records could explain any difference from {other}."
    return f"{subject} cannot be told apart from {other}: {size}."


def cause_sentence(result: Document, name: str) -> str:
    own = sum(part["own"][name][0] for part in result["parts"])
    text = (
        f"The segments' own shares added {move_text(own)} points, and the change in the mix of "
        f"traffic {move_text(result['mix'][name][0])}."
    )
    moved = [part for part in ranked_parts(result, name) if part["changed"][name]]
    named = [f"{_segment(part)} is {part['changed'][name]}" for part in moved[:3]]
    more = f" ({len(moved)} have moved in all)" if len(moved) > 3 else ""
    if not moved:
        return f"{text} No one segment has clearly moved."
    return f"{text} Allowing for their number, {', '.join(named)}{more}."


def ranked_parts(result: Document, name: str) -> list[Document]:
    """Those that have clearly moved, and then those that add most."""

    def rank(part: Document) -> tuple[bool, float]:
        return not part["changed"][name], -abs(part["own"][name][0]) - abs(part["mix"][name])

    return sorted(result["parts"], key=rank)


def _segment(part: Document) -> str:
    return " / ".join(part["segment"].values())


def comparison_text(result: Document, name: str | None) -> str:
    """``name`` is the class to explain. By default it is the rarest."""
    first = result["a"]
    shares = first["estimates"][first["primary"]]
    name = name or (ANY if ANY in result["difference"] else min(shares, key=shares.__getitem__))
    rows = []
    for own, gap in result["difference"].items():
        cells = [*(_figure(result[side], own) for side in "ab"), (move_text(gap[0]), _span(gap))]
        figures, bounds = zip(*cells, _ratio(result["ratio"][own]), strict=True)
        rows += [[own, *figures], ["", *bounds]]
        ranges = [_range(result[side], own) for side in "ab"]
        rows += [["with the skipped", *ranges, "", ""]] if any(ranges) else []
    lines = [printable(f"{side}: {_about(result[side])}") for side in "ab"]
    lines.append(table_text(["class", "a", "b", "b less a, points", "b over a"], rows))
    lines.append(
        printable(change_sentence(result, name, f"The share of {name!r} in b", "that in a"))
    )
    moved = [f"{x!r} is {way}" for x, way in result["changed"].items() if way and x != name]
    if moved and len(result["changed"]) > 2:
        lines.append(printable(f"Of the others, {', '.join(moved)}."))
    if "parts" in result:
        lines += [printable(cause_sentence(result, name)), _parts_table(result, name)]
    return "\n".join([*lines, *result["notes"]])


def _about(side: Document) -> str:
    values = side["segment"] | {key: side[key] for key in side.keys() & {"model_version"}}
    within = "".join(f", {field}={value}" for field, value in values.items())
    state = "open" if side["open"] else "final" if side["final"] else "not final"
    return (
        f"{side['start'][:10]} until before {side['end'][:10]} ({side['timezone']}){within}; "
        f"{side['records']:,} records, {side['labels']:,} labels, "
        f"evidence {side['evidence']}, {state}"
    )


def _figure(side: Document, name: str) -> tuple[str, str]:
    share = share_text(side["estimates"][side["primary"]][name])
    bounds = side["intervals"].get(side["primary"], {}).get(name, ())
    return share, span_text(*bounds)


def _range(side: Document, name: str) -> str:
    return span_text(*side["range"][name]) if side.get("skips_matter") else ""


def _ratio(triple: list[float | None]) -> tuple[str, str]:
    estimate, lower, upper = ("any" if x is None else f"{x:.2f}" for x in triple)
    return ("-", "") if triple[0] is None else (estimate, f"{lower} to {upper}")


def _parts_table(result: Document, name: str) -> str:
    parts = ranked_parts(result, name)
    rows = [
        [
            _segment(part),
            span_text(*part["traffic"]),
            " to ".join("-" if x is None else share_text(max(x, 0)) for x in part["shares"][name]),
            move_text(part["own"][name][0]),
            move_text(part["mix"][name]),
        ]
        for part in parts[:_PARTS_SHOWN]
    ]
    if others := parts[_PARTS_SHOWN:]:
        sums = (sum(x["own"][name][0] for x in others), sum(x["mix"][name] for x in others))
        rows.append([f"{len(others):,} others", "", "", *map(move_text, sums)])
    return table_text(["segment", "traffic", "share", "own share adds", "mix adds"], rows)
