"""The public ``Stream``: the pipeline, fed from Python."""

from collections.abc import Iterator
from functools import partial
from logging import INFO, WARNING
from typing import Any

from monitor._base.errors import InputError
from monitor._base.logs import log
from monitor._config.stream import NATIVE, AuditConfig
from monitor._data.faults import Faults
from monitor._outputs.documents import (
    Document,
    comparison_document,
    figure_documents,
    period_documents,
    reviewer_document,
)
from monitor._outputs.label_export import export_document
from monitor._outputs.review_list import review_documents
from monitor._periods.calendar import days_between
from monitor._periods.comparing import compare
from monitor._plan.decoding import decoder_for
from monitor._plan.options import plan_from_options
from monitor._read.files.inputs import inputs_of
from monitor._read.files.opening import Input
from monitor._read.files.rows import Rows
from monitor._stream.pipeline import Pipeline
from monitor._stream.step import Step


class Stream:
    """Estimates class shares in windows over the records that it is fed.

    Parameters
    ----------
    model : path, or what :func:`monitor.fit` gave
        Or a dict of those, by ``model_version``. Or None, with a list of ``classes``.
    window : int or str
        Records (10000), a duration ("1h"), or "all".
    **options
        Any key of a stream's config, or of its ``window``, ``alerts`` or ``audit``. With
        ``config=PATH`` and ``stream=NAME``, they override that stream's settings.
    """

    def __init__(self, model: Any = None, window: Any = None, **options: Any) -> None:
        self._plan = plan_from_options(model, {"window": window, **options})
        self._decoder = decoder_for(self._plan)
        self._windows: list[Document] = []
        self._pipeline = Pipeline(self._plan, self._decoder, partial(_collect, self._windows))
        self._intake = self._pipeline.intake

    def feed(self, records: Any) -> list[Document]:
        """Take a DataFrame, an Arrow table, dicts or a path, and give the windows that closed."""
        config = self._plan.config
        decoder = self._decoder
        inputs = inputs_of(records, config.fields, records_at=config.records_at)
        for rows in self._rows(inputs, config.format):
            decoder.reader(rows.keys, rows.is_table).check_columns(rows)
            if not decoder.plan:
                decoder.follow(decoder.look(rows, partial(self._rows, inputs, config.format)))
            self._warn("record", self._intake.take(self._intake.decode(rows)).faults)
            if decoder.question:
                raise decoder.question
        self._settle()
        return self._take_windows()

    def label(self, labels: Any) -> None:
        """Take true labels, each with the ``id`` of a record. It needs ``audit=True``."""
        if not (audit := self._plan.config.audit):
            raise InputError("this stream takes no labels; make it with audit=True")
        unmatched = []
        for rows in self._rows(inputs_of(labels, audit.fields), NATIVE):
            faults, remarks = self._intake.label(rows)
            self._warn("label", faults)
            unmatched += remarks.unmatched
        for id_, why in unmatched[:1]:
            message = f"the label for {id_!r} found no record: {why}"
            log(INFO, "label_unmatched", message, stream=self._plan.name)
        self._settle()

    def finish(self) -> list[Document]:
        """Give the windows that were held back for lateness, and then the unfinished one."""
        self._intake.finish()
        return self._take_windows()

    def review(self, limit: int | None = None, reviewer: str | None = None) -> list[Document]:
        """The records to label next: those that nobody has answered, or one ``reviewer``'s. It
        needs ``review={"budget": 300, "per": "1d"}``, or a gold reviewer with a budget."""
        entries = self._pipeline.review(reviewer, limit)
        return review_documents(entries, reviewer, self._plan.config.audit or AuditConfig())

    def reviewers(self) -> dict[str, Document]:
        """Each one's backlog and answers, and error rates against the gold labels."""
        reviewers = self._pipeline.engine.labels.reviewer_figures()
        return {name: reviewer_document(reviewer) for name, reviewer in reviewers.items()}

    def periods(self, start: Any = None, end: Any = None) -> list[Document]:
        """The calendar's figures so far. It needs ``periods=["week"]``, or others. With dates, it
        gives those that start from ``start`` on, and before ``end``."""
        return period_documents(self._pipeline.periods(), days_between(start, end))

    def compare(self, a: Any, b: Any, by: Any = None) -> Document:
        """How side ``b`` differs from ``a``. A side is ``{"from": DATE, "to": DATE}``, and may add
        a ``segment`` or a ``model_version``. ``by`` names segment fields to split that by."""
        return comparison_document(compare(self._pipeline.periods(), a, b, by))

    def labels(self, start: Any = None, end: Any = None) -> Document:
        """The label rows of the records from the date ``start`` on, and before ``end``."""
        return export_document(self._pipeline.label_export(days_between(start, end)))

    @property
    def accepted(self) -> int:
        """The records that were counted."""
        return self._pipeline.counters.accepted

    @property
    def rejected(self) -> dict[str, int]:
        """The records that were left out, by reason."""
        return dict(self._pipeline.counters.rejected)

    def _rows(self, inputs: list[Input], format: str) -> Iterator[Rows]:
        for source in inputs:
            with source.open(lambda _: self._decoder.translator(format)) as contents:
                yield from contents.keyed(False, self._decoder.rows_at_once)

    def _settle(self) -> None:
        self._pipeline.expiry.run()
        self._intake.settle()

    def _take_windows(self) -> list[Document]:
        windows = self._windows.copy()
        self._windows.clear()
        return windows

    def _warn(self, what: str, faults: Faults) -> None:
        if faults:
            first = faults[min(faults)].message
            message = f"rejected {len(faults):,} of the {what}s; first: {first}"
            log(WARNING, f"{what}_rejected", message, stream=self._plan.name)


def _collect(windows: list[Document], step: Step) -> None:
    for figures in step.closed:
        windows += figure_documents(figures)
