"""What the label rows that are kept say of the reviewers, and of the stream's calibration."""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from mlquantify.audit import AnswerSums, LabelSums, fitted_trust
from mlquantify.typing import Floats
from monitor._data.answers import GONE, UNSURE
from monitor._data.batch import OTHER, Batch
from monitor._engine.correct.panel import Panel
from monitor._engine.correct.sums import answer_cells, label_cells, with_truth

RECENT_LABELS = 3000
"""A stream without a model learns its calibration from about this many."""
_MOST_UNLISTED = 1000


@dataclass
class Record:
    answers: int = 0
    unsure: int = 0
    gone: int = 0
    checked: dict[tuple[int, int], Floats] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros(3))
    )
    """By the true class and the answer: the records, and the sums of their gold labels' weights
    and of the squares."""

    def document(self, classes: tuple[str, ...], confidence: float) -> dict[str, Any]:
        truths = sorted({truth for truth, _ in self.checked})
        counts = Counter[int]()
        for (truth, _), (records, *_) in self.checked.items():
            counts[truth] += round(records)
        return {
            "answers": self.answers,
            "skipped": {"unsure": self.unsure, "gone": self.gone},
            "checked": {classes[c]: counts[c] for c in truths},
            "error_rates": {classes[c]: self._error_rate(c, confidence) for c in truths},
        }

    def _error_rate(self, c: int, confidence: float) -> list[float]:
        """With Wilson's interval at the effective number of records. A mistake that the sample
        missed would weigh as the records with such answers do, which may be far more."""
        truths, answers = np.array(list(self.checked)).T
        records, weights, squares = np.array(list(self.checked.values())).T
        is_own = truths == c
        is_other = answers != c
        total = weights[is_own].sum()
        rate = float(weights[is_own & is_other].sum() / total)
        unseen = weights[is_other].sum() / max(records[is_other].sum(), 1)
        typical = max(squares[is_own].sum() / total, unseen)
        pull = float(ndtri(0.5 + confidence / 2) ** 2 * typical / total)
        centre = (rate + pull / 2) / (1 + pull)
        reach = (pull * rate * max(1 - rate, 0) + pull**2 / 4) ** 0.5 / (1 + pull)
        return [rate, min(max(centre - reach, 0), rate), max(min(centre + reach, 1), rate)]


class Reviewers:
    """It follows from the rows, and is never stored."""

    def __init__(self, panel: Panel, k: int, keeps_recent: bool) -> None:
        self._panel = panel
        self._k = k
        self._keeps_recent = keeps_recent
        self.clear()

    def clear(self) -> None:
        self._records = {name: Record() for name in self._panel.listed}
        """A team's members are one. Past a limit, so are the reviewers who are not listed."""
        self.labels = np.zeros(self._k, dtype=np.int64)
        """The gold ones of each class that count."""
        self.recent = deque[Batch]()
        self._documents: dict[str, dict[str, Any]] | None = None
        self._gold = np.zeros(LabelSums.width(self._k))
        self._answers = np.zeros(AnswerSums.width(self._k))

    def add(self, rows: Batch) -> None:
        """They have been through :meth:`Panel.read`."""
        gold = with_truth(rows)
        assert gold.label is not None
        self.labels += np.bincount(gold.label, minlength=self._k)
        if self._keeps_recent and len(gold):
            self._keep(gold)
        if rows.answers is not None:
            self._note_answers(rows)
            self._documents = None
        if self._panel.budgets:
            scores = rows.best_scores(self._k)
            together = np.zeros(len(rows), dtype=np.int64)
            for total, cells in ((self._gold, label_cells), (self._answers, answer_cells)):
                for _, found in cells(rows, scores, together, None):
                    total += found.rows[0]

    def documents(self, classes: tuple[str, ...], confidence: float) -> dict[str, dict[str, Any]]:
        if self._documents is None:
            self._documents = {
                name: self._records[name].document(classes, confidence)
                | {"gold": self._panel.is_gold(name), "backlog": None}
                for name in sorted(self._records)
            }
        return self._documents

    def trust(self) -> Floats:
        return fitted_trust(LabelSums(self._gold), AnswerSums(self._answers))

    def _keep(self, gold: Batch) -> None:
        self.recent.append(gold[-RECENT_LABELS:])
        if len(self.recent) > RECENT_LABELS // 100:
            joined = Batch.joined(list(self.recent))
            self.recent = deque([joined[-RECENT_LABELS:]])

    def _note_answers(self, rows: Batch) -> None:
        assert rows.answers is not None
        assert rows.label is not None
        has_sheet = rows.answers.astype(bool)
        kinds, distinct = self._panel.kinds_of(rows.answers[has_sheet])
        truths = np.zeros(len(distinct), dtype=np.int64)
        truths[kinds] = rows.label[has_sheet]
        weights = rows.weights[has_sheet]
        totals = (np.bincount(kinds, x).tolist() for x in (None, weights > 0, weights, weights**2))
        for answers, truth, rated, *sums in zip(distinct, truths.tolist(), *totals, strict=True):
            for reviewer, answer in (pair for pair in answers if pair[0]):
                record = self._record_of(reviewer)
                record.answers += rated
                record.unsure += rated * (answer == UNSURE)
                record.gone += rated * (answer == GONE)
                if min(answer, truth) >= 0 and sums[0] and not self._panel.is_gold(reviewer):
                    record.checked[truth, answer] += sums

    def _record_of(self, reviewer: str) -> Record:
        name = self._panel.team_of(reviewer)
        if name not in self._records:
            name = name if len(self._records) < len(self._panel.listed) + _MOST_UNLISTED else OTHER
            self._records.setdefault(name, Record())
        return self._records[name]
