"""The public ``replay``, which keeps every window."""

import html
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from monitor._data.figures import Figures
from monitor._jobs.replay import Replay
from monitor._outputs.documents import Document, comparison_document, figure_documents
from monitor._outputs.pages.report import Report, write_report
from monitor._outputs.tables import tidy_table
from monitor._periods.comparing import compare


class ReplayResult:
    """What :func:`replay` gives. In a notebook it shows its charts.

    Attributes
    ----------
    windows : list of dict
        As ``replay --output jsonl`` prints them.
    periods : list of dict
        Those that ``periods`` asks for. With ``period``, they also stand in for the windows.
    incidents : list of dict
        What would have paged, as the daemon's JSON has it. With count windows, ``start`` and
        ``end`` are numbers of records.
    pages : int
        One for each incident.
    accepted : int
    rejected : dict
        The records that were left out, by reason.
    """

    def __init__(self, run: Replay) -> None:
        self._plan = run.plan
        self._pipeline = run.pipeline
        self._is_calendar = bool(run.period)
        self._windows: list[Figures] = []

        def keep(windows: Sequence[Figures]) -> None:
            self._windows += windows

        run.run(keep)
        run.conclude()
        periods = run.periods() if run.plan.config.periods else []
        self._figures = periods if run.period else self._windows
        self._periods = periods
        self.incidents = run.incidents()
        self.pages = run.pages
        self.accepted = run.pipeline.counters.accepted
        self.rejected = dict(run.pipeline.counters.rejected)
        self._name = run.name

    @cached_property
    def periods(self) -> list[Document]:
        return [x for figures in self._periods for x in figure_documents(figures)]

    @cached_property
    def windows(self) -> list[Document]:
        return [x for figures in self._figures for x in figure_documents(_without_truth(figures))]

    def compare(self, a: Any, b: Any, by: Any = None) -> Document:
        """As :meth:`Stream.compare`. It needs ``period`` or ``periods``."""
        return comparison_document(compare(self._pipeline.periods(), a, b, by))

    def to_pandas(self) -> Any:
        """A row for each window, segment, method and class."""
        import pandas as pd

        is_calendar = self._is_calendar
        table = tidy_table(self._figures, self._plan.config.segment_by, is_calendar)
        frame = table.arrow().to_pandas()
        times = ("start", "end") if self._plan.config.window.size.is_time or is_calendar else ()
        frame = frame.astype(dict.fromkeys(("estimate", "lower", "upper", "baseline"), float))
        return frame.assign(
            **{name: pd.to_datetime(frame[name], format="ISO8601", utc=True) for name in times}
        )

    def _page(self) -> str:
        report = Report(self._plan)
        for window in self._windows:
            report.add(window)
        return report.page(self._name, self._pipeline.snapshot())

    def report(self, path: str | PathLike[str]) -> None:
        """Write the report: one HTML file, with the charts."""
        write_report(Path(path), self._page())

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 900px; border: 0"'
        return (
            f'<iframe {frame} title="Replay report" srcdoc="{html.escape(self._page())}"></iframe>'
        )

    def __repr__(self) -> str:
        windows = sum(len(figures.segments) for figures in self._figures if figures.is_shown)
        return f"<replay of {self.accepted:,} records in {windows:,} windows>"


def _without_truth(figures: Figures) -> Figures:
    """Only the report shows what all of a log's labels say."""
    window = figures.window
    return replace(figures, window=replace(window, truth=None)) if window else figures


def replay(records: Any, model: Any = None, window: Any = None, **options: Any) -> ReplayResult:
    """Run records through the monitor, and keep every window.

    Parameters
    ----------
    records : path, DataFrame, Arrow table, or a list of those or of dicts
        A path may be a folder, or with ``query``, the URI of a database. With ``metric``, it is the
        URL of Prometheus.
    model : path, or what :func:`monitor.fit` gave
    window : int or str
        Records (10000), a duration ("1h"), or "all".
    **options
        Those of :class:`Stream`, and the ``replay`` command's ``audit`` (a fraction of the labels),
        ``review`` (labels for each window), ``labels``, ``labels_query``, ``labels_answer``,
        ``label_delay``, ``period``, ``seed``, ``query``, ``encoding``, ``metric``,
        ``class_label``, ``headers_env``, ``from_`` and ``to``.
    """
    return ReplayResult(Replay(records, model, True, window=window, **options))
