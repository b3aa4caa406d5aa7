"""A share with all that qualifies it. Pages, reports, the CSV and ``compare`` show this alone."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from math import isnan

import msgspec
import numpy as np

from mlquantify.typing import Bools, Floats
from monitor._base.errors import counted, listed
from monitor._base.shares import share_text, span_text
from monitor._data.evidence import EVIDENCE, Evidence
from monitor._data.figures import Figures, PeriodFacts
from monitor._data.rows import WHOLE
from monitor._model.methods import RECIPES
from monitor._periods.left_out import rejected_in

_PERIOD_COVERED = 0.98
WINDOW_COVERED = 0.9
"""One that was counted for less of its span than this is partial."""
RESTS_ON = {
    "labels": "true labels",
    "partly_labelled": "labels for a part",
    "scores": "scores that fit",
    "drifted": "drifted scores",
    "unchecked": "unchecked predictions",
    "uncorrected": "uncorrected scores or verdicts",
}
_LABELS = {
    "open": "open",
    "not_final": "not final",
    "uncorrected": "uncorrected",
    "partial": "partial",
    "skipped": "many skipped",
    "biased": "labels look biased",
    "rejected": "many rejected",
    "left_out": "records left out",
}


class Qualifier(msgspec.Struct, frozen=True):
    name: str
    label: str
    """For a badge."""
    text: str
    """The same as a sentence."""


class QualifiedShare(msgspec.Struct, frozen=True):
    """One class's primary estimate in one segment. It is NaN where there is none."""

    share: float
    interval: tuple[float, float] | None
    """An uncorrected share has none, since its bounds need not hold the truth."""
    range: tuple[float, float] | None
    """The bounds whatever the skipped records are, if those matter."""
    evidence: str
    rests_on: str
    counts: str
    """Its records, labels and verdicts, in words."""
    qualifiers: list[Qualifier]


class Qualified:
    """Works out what qualifies each share of a window or a period."""

    def __init__(self, figures: Figures, age: str = "") -> None:
        """``age`` is that of a window which is old, in words."""
        self._figures = figures
        self._age = age

    @cached_property
    def marks(self) -> dict[str, Bools]:
        """Where each qualifier applies, by segment and class."""
        old = {"old": np.ones(self._figures.baseline.shape, dtype=bool)} if self._age else {}
        return old | _marks(self._figures)

    def names(self, row: int, class_name: str) -> list[str]:
        c = self._figures.classes.index(class_name)
        return [name for name, applies in self.marks.items() if applies[row, c]]

    def share(self, row: int, class_name: str) -> QualifiedShare:
        figures = self._figures
        c = figures.classes.index(class_name)
        share, lower, upper, _ = figures.headline(row)[:, c].tolist()
        names = self.names(row, class_name)
        evidence = (
            "uncorrected" if "uncorrected" in names else EVIDENCE[figures.class_evidence[row, c]]
        )
        labels = _LABELS | {"old": f"{self._age} old"}
        return QualifiedShare(
            share=share,
            interval=None if isnan(lower) or "uncorrected" in names else (lower, upper),
            range=self._range(row, c) if "skipped" in names else None,
            evidence=evidence,
            rests_on=RESTS_ON[evidence],
            counts=self._counts(row, c),
            qualifiers=[Qualifier(x, labels[x], self._text(x, row, c)) for x in names],
        )

    def _range(self, row: int, c: int) -> tuple[float, float]:
        period = self._figures.period
        assert period
        assert period.skips
        lower, upper = period.skips.ranges[row, c].tolist()
        return lower, upper

    def _counts(self, row: int, c: int) -> str:
        counts = [counted(int(self._figures.records[row]), "record")]
        if period := self._figures.period:
            labels, verdicts, skipped = map(round, period.answers[row, c].tolist())
            if verdicts:
                counts.append(counted(verdicts, "verdict"))
            counts.append(counted(labels, "gold label" if verdicts else "label"))
            if skipped:
                counts.append(f"{skipped:,} skipped")
        return ", ".join(counts)

    def _text(self, name: str, row: int, c: int) -> str:
        figures = self._figures
        match name:
            case "old":
                return f"Its newest record is {self._age} old."
            case "open":
                return "It has not ended yet."
            case "not_final":
                return "It is not final, since labels or records may still come."
            case "uncorrected":
                return "It is uncorrected, so it may be far off."
            case "partial":
                return _partial_text(figures, row)
            case "skipped":
                span = span_text(*self._range(row, c))
                return f"So many records were skipped that it may be anywhere from {span}."
            case "biased":
                return "Its labels do not look like a random sample, so they are not used."
            case "rejected":
                rejected = counted(figures.rejected, "record")
                return f"It lacks {rejected} that could not be counted, and could change it."
            case _:
                return _left_out_text(figures, c)


@lru_cache(maxsize=4)  # a page asks about the same two periods for each class
def _marks(figures: Figures) -> dict[str, Bools]:
    plain = [i for i, key in enumerate(figures.estimates) if not RECIPES[key].corrects]
    is_plain = np.isin(figures.primary, plain)[:, None]
    is_whole = np.arange(len(figures.segments))[:, None] == WHOLE
    marks: dict[str, Bools | bool] = {
        "uncorrected": (figures.class_evidence == Evidence.UNCORRECTED) | is_plain,
        "partial": (figures.covers < WINDOW_COVERED)[:, None] | figures.is_partial,
        "rejected": is_whole & figures.rejections_matter(),
    }
    if period := figures.period:
        marks |= {
            "open": period.is_open,
            "not_final": not (period.is_open or period.is_final),
            "partial": (figures.covers < _PERIOD_COVERED)[:, None] | _lacks_days(period),
            "skipped": period.skips.matter if period.skips else False,
            "biased": period.labels_biased,
            "left_out": bool(period.left_out) | (_missing(figures, period) > 0),
        }
    shape = figures.baseline.shape
    return {name: np.broadcast_to(marks[name], shape) for name in _LABELS if name in marks}


def notes_on(
    figures: Figures,
    row: int,
    classes: Sequence[str],
    by_evidence: Mapping[str, str],
    otherwise: str,
) -> list[str]:
    """Each qualifier of some classes' shares once, after a sentence on their evidence. A note that
    holds for only some of the classes names them."""
    qualified = Qualified(figures)
    holders: dict[str, list[str]] = {}
    for name in classes:
        shown = qualified.share(row, name)
        texts = [by_evidence.get(shown.evidence, otherwise), *(x.text for x in shown.qualifiers)]
        for text in filter(None, texts):
            holders.setdefault(text, []).append(name)
    return [
        text if len(names) == len(classes) else f"For {listed(names)}: {text}"
        for text, names in holders.items()
    ]


def _lacks_days(period: PeriodFacts) -> bool:
    return not period.is_open and period.days < len(period.span)


def _missing(figures: Figures, period: PeriodFacts) -> Floats:
    return np.zeros(len(figures.classes)) if period.missing is None else period.missing


def _partial_text(figures: Figures, row: int) -> str:
    if (period := figures.period) and _lacks_days(period):
        return f"It has records on only {period.days} of its {len(period.span)} days."
    if figures.is_partial:
        return "The input ended before it was full."
    if period and period.is_open:
        return f"It has missed {share_text(1 - figures.covers[row])} of its span."
    return f"It was counted for only {share_text(figures.covers[row])} of its span."


def _left_out_text(figures: Figures, c: int) -> str:
    period = figures.period
    assert period
    sentences = []
    if period.left_out:
        reasons = (f"{n:,} {reason.replace('_', ' ')}" for reason, n in period.left_out.items())
        total = counted(sum(period.left_out.values()), "record")
        sentences.append(f"The stream left out {total} ({', '.join(reasons)}).")
    if part := _missing(figures, period)[c]:
        sentences.append(
            f"The interval allows for {share_text(part)} of the records being unknown."
        )
    if period.is_final and (since := rejected_in(period.left_out) - figures.rejected) > 0:
        sentences.append(f"No figure allows for {counted(since, 'record')} since it became final.")
    return " ".join(sentences)
