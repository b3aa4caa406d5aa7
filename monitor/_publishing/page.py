"""A published period as a page that needs nothing else, and has no script."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from xml.etree.ElementTree import Element, SubElement, tostring

from monitor._base.shares import share_text, span_text
from monitor._publishing.folder import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem 1.5rem .3rem 0; text-align: left; border-bottom: 1px solid #ccc }
td { font-variant-numeric: tabular-nums; overflow-wrap: anywhere }
"""
_RESTS_ON = {
    "labels": "It rests on a random sample of labelled records.",
    "partly_labelled": "Labels reach only a part of it. The rest goes by the classifier's scores.",
    "uncorrected": "It is not corrected for the errors of the classifier or of the reviewers.",
}
_WITHOUT_LABELS = (
    "It rests on no labels. It goes by the classifier's scores, corrected for the errors that the "
    "classifier made on its reference."
)


def published_page(figure: Figure) -> str:
    first = date.fromisoformat(figure["start"][:10])
    last = date.fromisoformat(figure["end"][:10]) - timedelta(days=1)
    title = f"{figure['stream']}: the {figure['period']} of {first}"
    page = Element("html", lang="en")
    head = SubElement(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width")
    SubElement(head, "title").text = title
    SubElement(head, "style").text = _STYLE
    body = SubElement(page, "body")
    SubElement(body, "h1").text = title
    SubElement(body, "p").text = (
        f"{first} to {last}, in {figure['timezone']}. This is revision {figure['revision']}, which "
        f"is final. It has {figure['records']:,} records and {figure['labels']:,} labels."
    )
    columns = ["Class", "Share", f"{100 * figure['confidence']:g}% interval"]
    columns.append("Amount" if "weight" in figure else "Records")
    _add_table(body, columns, _shares(figure))
    notes = SubElement(body, "ul")
    for note in caveats(figure):
        SubElement(notes, "li").text = note
    if figure["segments"]:
        SubElement(body, "h2").text = "Segments"
        _add_table(body, ["Segment", *columns, "Labels", "Evidence"], _of_segments(figure))
    SubElement(body, "h2").text = "How to check it"
    SubElement(body, "p").text = (
        "figure.json has these numbers in full, and labels.csv has each labelled record with its "
        "chance of being drawn. This command recomputes the figure from those two files:"
    )
    SubElement(body, "pre").text = "prevalence-monitor verify FOLDER"
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add_table(parent: Element, columns: list[str], rows: Iterable[list[str]]) -> None:
    table = SubElement(parent, "table")
    for tag, cells in (("th", columns), *(("td", row) for row in rows)):
        line = SubElement(table, "tr")
        for text in cells:
            SubElement(line, tag).text = text


def _shares(period: Figure) -> Iterator[list[str]]:
    primary = period["primary"]
    for name, share in period["estimates"].get(primary, {}).items():
        bounds = period["intervals"].get(primary, {}).get(name)
        count = f"{period['counts'][name][0]:,.0f}"
        yield [name, share_text(share), span_text(*bounds) if bounds else "none", count]


def _of_segments(figure: Figure) -> Iterator[list[str]]:
    for period in figure["segments"]:
        name = ", ".join(f"{field} = {value}" for field, value in period["segment"].items())
        for cells in _shares(period):
            yield [name, *cells, f"{period['labels']:,}", period["evidence"].replace("_", " ")]


def caveats(figure: Figure) -> Iterator[str]:
    if not figure["primary"]:
        yield "It has too few records for an estimate."
        return
    yield _RESTS_ON.get(figure["evidence"], _WITHOUT_LABELS)
    if "weight" in figure:
        yield "The shares are by amount."
    if figure.get("labels_biased"):
        yield "Its labels do not look like the truth of a random sample, so they are not used."
    if "covers" in figure:
        yield (
            f"Only {share_text(figure['covers'])} of the period was counted. The rest lies before "
            "the stream's first record, or in a gap."
        )
    length = date.fromisoformat(figure["end"][:10]) - date.fromisoformat(figure["start"][:10])
    if figure["days"] < length.days:
        yield f"Only {figure['days']} of its {length.days} days have records."
    for reason, count in figure["left_out"].items():
        yield f"{count:,} records are left out: {reason.replace('_', ' ')}."
    if "missing_part" in figure:
        part = share_text(max(figure["missing_part"].values()))
        yield f"The intervals allow for up to {part} of its records being unknown."
    for name, ends in figure["range"].items() if figure.get("skips_matter") else ():
        yield f"Reviewers skipped so many records that {name} may be {span_text(*ends)}."
    for done in figure.get("recomputed", ()):
        when = "after it had become final" if done["was_final"] else "before it was final"
        yield f"It was recomputed from its source on {done['at'][:10]}, {when}."
    yield f"Models: {', '.join(figure['model'])}."
