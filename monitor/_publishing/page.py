"""A published period as a page that needs nothing else, and has no script."""

from collections.abc import Iterable, Iterator
from math import isnan
from xml.etree.ElementTree import Element, SubElement, tostring

from monitor._base.clock import rfc3339
from monitor._base.shares import share_text, span_text
from monitor._data.figures import Figures
from monitor._data.rows import WHOLE
from monitor._outputs.qualifiers import Qualified, notes_on
from monitor._periods.calendar import date_of

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
body { overflow-wrap: break-word }
section { overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem 1.5rem .3rem 0; text-align: left; border-bottom: 1px solid #8888 }
td { font-variant-numeric: tabular-nums; vertical-align: top }
pre { white-space: pre-wrap }
"""
_RESTS_ON = {
    "labels": "It rests on a random sample of labelled records.",
    "partly_labelled": "Labels reach only a part of it. The rest goes by the classifier's scores.",
    "drifted": "It rests on no labels, and on scores that have drifted, so it may be far off.",
    "uncorrected": "Nothing corrects it for the errors of the classifier or of the reviewers.",
}
_WITHOUT_LABELS = (
    "It rests on no labels. It goes by the classifier's scores, corrected for the errors that the "
    "classifier made on its reference."
)


def published_page(figures: Figures) -> str:
    period = figures.period
    assert period
    first = date_of(period.span.start)
    last = date_of(period.span.stop - 1)
    title = f"{figures.stream}: the {period.kind} of {first}"
    page = Element("html", lang="en")
    head = SubElement(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width")
    SubElement(head, "meta", name="color-scheme", content="light dark")
    SubElement(head, "title").text = title
    SubElement(head, "style").text = _STYLE
    body = SubElement(SubElement(page, "body"), "main")
    SubElement(body, "h1").text = title
    about = f"{first} to {last}, in {period.timezone}."
    SubElement(body, "p").text = f"{about} This is revision {period.revision}, which is final."
    amount = "Estimated amount" if figures.is_by_amount else "Estimated records"
    interval = f"{100 * period.confidence:g}% interval"
    columns = ["Class", "Share", interval, amount, "Rests on", "Caveats"]
    qualified = Qualified(figures)
    _add_table(body, "The whole stream", columns, _shares(figures, qualified, WHOLE))
    notes = SubElement(body, "ul")
    for note in caveats(figures):
        SubElement(notes, "li").text = note
    if figures.segments[1:]:
        SubElement(body, "h2").text = "Segments"
        _add_table(body, "Segments", ["Segment", *columns], _of_segments(figures, qualified))
    SubElement(body, "h2").text = "How to check it"
    SubElement(body, "p").text = (
        "figure.json has these numbers in full, and labels.csv has each labelled record with its "
        "chance of being drawn. This command recomputes the figure from those two files:"
    )
    SubElement(body, "pre").text = "prevalence-monitor verify FOLDER"
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add_table(parent: Element, name: str, columns: list[str], rows: Iterable[list[str]]) -> None:
    scroller = SubElement(parent, "section", {"tabindex": "0", "aria-label": name})
    table = SubElement(scroller, "table")
    for tag, cells in (("th", columns), *(("td", row) for row in rows)):
        line = SubElement(table, "tr")
        for text in cells:
            SubElement(line, tag).text = text


def _shares(figures: Figures, qualified: Qualified, row: int) -> Iterator[list[str]]:
    for name in figures.classes:
        shown = qualified.share(row, name)
        if not isnan(shown.share):
            yield [
                name,
                share_text(shown.share),
                span_text(*shown.interval) if shown.interval else "none",
                f"{shown.share * figures.weight[row]:,.0f}",
                f"{shown.rests_on}: {shown.counts}",
                ", ".join(qualifier.label for qualifier in shown.qualifiers) or "none",
            ]


def _of_segments(figures: Figures, qualified: Qualified) -> Iterator[list[str]]:
    for row in figures.in_order()[1:]:
        name = ", ".join(f"{field} = {value}" for field, value in figures.named(row).items())
        yield from ([name, *cells] for cells in _shares(figures, qualified, row))


def caveats(figures: Figures) -> list[str]:
    period = figures.period
    assert period
    if not figures.primary_of(WHOLE):
        return ["It has too few records for an estimate."]
    notes = notes_on(figures, WHOLE, figures.classes, _RESTS_ON, _WITHOUT_LABELS)
    if figures.is_by_amount:
        notes.append("The shares are by amount.")
    for time, was_final in period.recomputed:
        when = "after it had become final" if was_final else "before it was final"
        notes.append(f"It was recomputed from its source on {rfc3339(time)[:10]}, {when}.")
    return [*notes, f"Models: {', '.join(period.models)}."]
