"""Makes a published period's files."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import msgspec

from monitor._outputs.columns import as_csv
from monitor._outputs.documents import figure_documents
from monitor._outputs.label_export import export_table
from monitor._publishing import folder
from monitor._publishing.page import caveats, published_page
from monitor._stream.pipeline import Publication


def published_files(publication: Publication) -> dict[str, str]:
    """The text of each, by its name."""
    whole, *segments = figure_documents(publication.figures)
    confidence = publication.period.parts[0].terms.confidence
    figure = whole | {
        "format_version": folder.VERSION,
        "confidence": confidence,
        "multi_label": publication.figures.index.is_multi_label,
        "labels_without_rows": sum(publication.labels.folded.values()),
        "caveats": caveats(publication.figures),
        "segments": segments,
    }
    page = published_page(publication.figures)
    figure["report_checksum"] = folder.digest(page)
    figure["checksum"] = folder.checksum(figure)
    return {
        folder.FIGURE: msgspec.json.format(msgspec.json.encode(figure)).decode() + "\n",
        folder.LABELS: as_csv(_label_table(publication)),
        folder.REPORT: page,
    }


def _label_table(publication: Publication) -> Iterator[list[Any]]:
    """Where the period has several parts, a last column says which each row is of."""
    export = replace(publication.labels, folded={})
    table = (row[:-1] for row in export_table(export))
    bases = [part.terms.basis for part in publication.period.parts]
    if len(bases) == 1:
        return table
    parts = (repeat(bases.index(x.rows.basis), len(x.rows)) for x, _ in export.parts)
    return ([*row, part] for row, part in zip(table, chain(["part"], *parts), strict=True))
