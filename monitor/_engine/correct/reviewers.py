"""What the label rows that are kept say of the reviewers, and of the stream's calibration."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from mlquantify.audit import AnswerSums, LabelSums, fitted_trust
from mlquantify.typing import Floats
from monitor._answers import GONE, UNSURE
from monitor._engine.correct.panel import Panel
from monitor._engine.correct.sums import answer_cells, label_cells, with_truth
from monitor._records import OTHER, Batch

RECENT_LABELS = 3000
"""A stream without a model learns its calibration from about this many."""
_MOST_UNLISTED = 1000


@dataclass
class Checked:
    """A reviewer's answers on the records of one true class, by the gold labels' weights."""

    records: int = 0
    weight: float = 0.0
    square: float = 0.0
    wrong: float = 0.0

    def error_rate(self, confidence: float) -> list[float]:
        """With Wilson's interval at the effective number of records."""
        rate = self.wrong / self.weight
        pull = float(ndtri(0.5 + confidence / 2)) ** 2 * self.square / self.weight**2
        centre = (rate + pull / 2) / (1 + pull)
        reach = (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5 / (1 + pull)
        return [rate, min(max(centre - reach, 0), rate), max(min(centre + reach, 1), rate)]


@dataclass
class Record:
    answers: int = 0
    unsure: int = 0
    gone: int = 0
    checked: dict[int, Checked] = field(default_factory=lambda: defaultdict(Checked))

    def document(self, classes: tuple[str, ...], confidence: float) -> dict[str, Any]:
        checked = {classes[c]: self.checked[c] for c in sorted(self.checked)}
        return {
            "answers": self.answers,
            "skipped": {"unsure": self.unsure, "gone": self.gone},
            "checked": {name: own.records for name, own in checked.items()},
            "error_rates": {name: own.error_rate(confidence) for name, own in checked.items()},
        }


class Reviewers:
    """It follows from the rows, and is never stored."""

    def __init__(self, panel: Panel, k: int, keeps_recent: bool) -> None:
        self._panel = panel
        self._k = k
        self._keeps_recent = keeps_recent
        self.clear()

    def clear(self) -> None:
        self.records = {name: Record() for name in self._panel.listed}
        """A team's members are one. Past a limit, so are the reviewers who are not listed."""
        self.labels = np.zeros(self._k, dtype=np.int64)
        """The gold ones of each class that count."""
        self.recent = deque[Batch]()
        self._gold = np.zeros(LabelSums.width(self._k))
        self._answers = np.zeros(AnswerSums.width(self._k))

    def add(self, rows: Batch) -> None:
        """They have been through :meth:`Panel.read`."""
        gold = with_truth(rows)
        assert gold.label is not None
        self.labels += np.bincount(gold.label, minlength=self._k)
        if self._keeps_recent and len(gold):
            self._keep(gold)
        if rows.sheets is not None:
            self._note_answers(rows)
        if self._panel.budgets:
            scores = rows.best_scores(self._k)
            together = np.zeros(len(rows), dtype=np.int64)
            for total, cells in ((self._gold, label_cells), (self._answers, answer_cells)):
                for _, found in cells(rows, scores, together, None):
                    total += found.rows[0]

    def trust(self) -> Floats:
        return fitted_trust(LabelSums(self._gold), AnswerSums(self._answers))

    def _keep(self, gold: Batch) -> None:
        self.recent.append(gold[-RECENT_LABELS:])
        if len(self.recent) > RECENT_LABELS // 100:
            joined = Batch.joined(list(self.recent))
            self.recent = deque([joined[-RECENT_LABELS:]])

    def _note_answers(self, rows: Batch) -> None:
        assert rows.sheets is not None
        assert rows.label is not None
        columns = (rows.sheets.tolist(), rows.label.tolist(), rows.weights.tolist())
        for sheet, truth, weight in zip(*columns, strict=True):
            for reviewer, answer in sheet.answers.items() if sheet else ():
                if not reviewer:
                    continue
                record = self._record_of(reviewer)
                record.answers += 1
                record.unsure += answer == UNSURE
                record.gone += answer == GONE
                if min(answer, truth) >= 0 and weight and not self._panel.is_gold(reviewer):
                    checked = record.checked[truth]
                    checked.records += 1
                    checked.weight += weight
                    checked.square += weight**2
                    checked.wrong += weight * (answer != truth)

    def _record_of(self, reviewer: str) -> Record:
        name = self._panel.team_of(reviewer)
        if name not in self.records:
            name = name if len(self.records) < len(self._panel.listed) + _MOST_UNLISTED else OTHER
            self.records.setdefault(name, Record())
        return self.records[name]
