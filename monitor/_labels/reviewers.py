"""What the newest label rows say of the reviewers."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from mlquantify.audit import fitted_trust
from mlquantify.typing import Array, Floats, Ints
from monitor._data.answers import GONE, NOBODY, UNSURE, ReviewerFigures
from monitor._data.basis import Basis
from monitor._data.batch import OTHER
from monitor._labels.panel import Panel
from monitor._labels.resolved import Resolved, classes_in, kinds_of
from monitor._labels.sums import BucketSums, Entry, Placing

_MOST_UNLISTED = 1000


@dataclass
class _Work:
    """One reviewer's answers to one problem."""

    answers: int = 0
    unsure: int = 0
    gone: int = 0
    checked: dict[tuple[int, int], Floats] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros(3))
    )
    """By the true class and the answer: the records, and the sums of their gold labels' weights
    and of the squares."""

    def checked_by_class(self) -> dict[int, int]:
        counts = Counter[int]()
        for (truth, _), (records, *_) in self.checked.items():
            counts[truth] += round(records)
        return dict(sorted(counts.items()))

    def error_rate(self, c: int, confidence: float) -> list[float]:
        """The rate for one true class, with Wilson's interval at the effective number of records.
        A mistake that the sample missed would weigh as the records with such answers do."""
        truths, answers = np.array(list(self.checked)).T
        records, weights, squares = np.array(list(self.checked.values())).T
        is_of_class = truths == c
        is_other = answers != c
        total = weights[is_of_class].sum()
        rate = float(weights[is_of_class & is_other].sum() / total)
        unseen = weights[is_other].sum() / max(records[is_other].sum(), 1)
        typical = max(squares[is_of_class].sum() / total, unseen)
        pull = float(ndtri(0.5 + confidence / 2) ** 2 * typical / total)
        centre = (rate + pull / 2) / (1 + pull)
        reach = (pull * rate * max(1 - rate, 0) + pull**2 / 4) ** 0.5 / (1 + pull)
        return [rate, min(max(centre - reach, 0), rate), max(min(centre + reach, 1), rate)]


class Reviewers:
    """A cache of the rows, of which nothing is stored."""

    def __init__(self, panel: Panel, basis: Basis, confidence: float) -> None:
        self._panel = panel
        self._basis = basis
        self.index = basis.index
        self._confidence = confidence
        self.clear()

    def clear(self) -> None:
        self._work: dict[str, dict[int, _Work]] = {name: {} for name in self._panel.names}
        """By problem. A team's members are one. Past a limit, so are those who are not listed."""
        self._labels = np.zeros((self.index.problems, self.index.k), dtype=np.int64)
        self._sums = BucketSums(self.index.k)
        self._figures: dict[str, ReviewerFigures] | None = None

    def enter(self, given: Resolved, entry: Entry) -> None:
        if entry.is_stored or not (labels := given.under(self._basis)):
            return
        problems = np.nonzero(labels.has_truth)[1]
        places = problems * self.index.k + labels.label[labels.has_truth]
        counts = np.bincount(places, minlength=self._labels.size).reshape(self._labels.shape)
        self._labels = np.maximum(self._labels + entry.sign * counts, 0)
        if labels.rows.answers is not None:
            self._note_answers(labels, labels.rows.answers, entry.sign)
            self._figures = None
        if self._panel.budgets:
            together = Placing(np.zeros(len(labels.rows), dtype=np.int64))
            self._sums.add(labels, labels.rows.best_scores(self.index), together, entry)

    @property
    def gold_labels(self) -> Ints:
        """For each class, the gold labels that limit what can be learnt of it."""
        return self._labels.min(axis=1) if self.index.is_multi_label else self._labels[0]

    def trust(self) -> Floats:
        """How far the verdicts are to be believed, for each problem and class."""
        whole = self.index.whole
        return fitted_trust(self._sums.gold_of([0], whole)[0], self._sums.answers_of([0], whole)[0])

    def figures(self) -> dict[str, ReviewerFigures]:
        if self._figures is None:
            each = {name: self._figures_of(name) for name in sorted(self._work)}
            listed = self._panel.names
            self._figures = {name: x for name, x in each.items() if x.answers > 0 or name in listed}
        return self._figures

    def _figures_of(self, name: str) -> ReviewerFigures:
        """Of several labels, a reviewer has error rates both for those with and without each."""
        checked = {}
        error_rates = {}
        for problem, work in sorted(self._work[name].items()):
            classes = self.index.classes_of(problem)
            for c, records in work.checked_by_class().items():
                checked[classes[c]] = records
                error_rates[classes[c]] = work.error_rate(c, self._confidence)
        each = self._work[name].values()
        return ReviewerFigures(
            is_gold=self._panel.is_gold(name),
            answers=max((work.answers for work in each), default=0),
            unsure=min((work.unsure for work in each), default=0),
            gone=min((work.gone for work in each), default=0),
            checked=checked,
            error_rates=error_rates,
        )

    def _note_answers(self, labels: Resolved, answers: Array, sign: int) -> None:
        has_answers = answers.astype(bool)
        kinds, distinct = kinds_of(answers[has_answers])
        for problem in range(self.index.problems):
            truths = np.zeros(len(distinct), dtype=np.int64)
            truths[kinds] = labels.label[has_answers, problem]
            weights = labels.weight[has_answers, problem]
            columns = (None, weights > 0, weights, weights**2)
            totals = ((sign * np.bincount(kinds, column)).tolist() for column in columns)
            for said, truth, rated, *sums in zip(distinct, truths.tolist(), *totals, strict=True):
                for reviewer, answer in classes_in(said, problem).items():
                    if reviewer == NOBODY:
                        continue
                    work = self._work_of(reviewer).setdefault(problem, _Work())
                    work.answers += rated
                    work.unsure += rated if answer == UNSURE else 0
                    work.gone += rated if answer == GONE else 0
                    if min(answer, truth) >= 0 and sums[0] and reviewer in said.fallible:
                        work.checked[truth, answer] += sums
                        if work.checked[truth, answer][0] < 0.5:
                            del work.checked[truth, answer]

    def _work_of(self, reviewer: str) -> dict[int, _Work]:
        name = self._panel.team_of(reviewer)
        if name not in self._work and len(self._work) >= len(self._panel.listed) + _MOST_UNLISTED:
            name = OTHER
        return self._work.setdefault(name, {})
