"""What a reader could not settle. A command stops and asks; a running stream warns and goes on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from logging import WARNING
from typing import Any

import numpy as np
from scipy.special import bdtr

from mlquantify.typing import Floats, Ints
from monitor._base.errors import Question
from monitor._base.logs import log
from monitor._data.names import ABSENT
from monitor._data.schema import Schema
from monitor._read import questions
from monitor._read.fields.values import reply_text
from monitor._read.fields.verdicts import verdict_reader

_HALF = 0.5 - 1e-6
_ANSWERS_TRIED = 200
_LEAST_UNREAD = 5
_SETTLED_BY = 10_000


class Doubts:
    def __init__(self) -> None:
        self._asked: Question | None = None
        self.confidence: Question | None = None
        """More scores may yet take this one back."""
        self.unanswered: Question | None = None
        """About an answer that an option would read."""
        self.rejected_amount = 0.0
        self._warned: set[str] = set()

    @property
    def question(self) -> Question | None:
        return self._asked or self.confidence

    def ask(self, question: Question | None) -> None:
        self._asked = self._asked or question

    def warn(self, event: str, message: object) -> None:
        """Logs a warning, once for each event."""
        if event not in self._warned:
            self._warned.add(event)
            log(WARNING, event, str(message))


class UnreadAnswers:
    """Watches the first answers for a class that the rules mostly fail to read."""

    def __init__(self, schema: Schema, doubts: Doubts, option: str) -> None:
        self._schema = schema
        self._doubts = doubts
        self._option = option
        self._read = np.zeros(len(schema.classes))
        self._unread = Counter[int]()
        self._left = 0 if schema.answer else _ANSWERS_TRIED

    def add(self, classes: Ints, unread: Iterable[Any]) -> None:
        if not self._left:
            return
        examples = {}
        texts = list(islice(unread, self._left))
        self._left -= len(texts)
        for text in map(reply_text, texts):
            if not (question := verdict_reader(self._schema).question(text)):
                continue
            _, proposed = question.proposals[0].options
            if verdict := verdict_reader(replace(self._schema, answer=proposed)).read(text):
                self._unread[verdict.position] += 1
                examples[verdict.position] = question
        tried = 1 if self._left else len(texts) / max(int((classes < ABSENT).sum()), 1)
        self._read += np.bincount(classes[classes >= 0], minlength=len(self._read)) * tried
        for c, question in examples.items():
            if self._unread[c] >= max(_LEAST_UNREAD, self._read[c]) and self._read.any():
                name = self._schema.classes[c]
                self._doubts.ask(questions.read_on_one_side(name, question, self._option))


class LoneScores:
    """Watches the first lone scores for signs that they are the predicted class's.

    Read as the positive class's, such scores put nearly every record into one class.
    """

    def __init__(self, recall: float) -> None:
        """``recall`` is the part of the positive class that the reference scores above a half."""
        self._recall = recall
        self._scores = np.empty(0)
        self._called = np.empty(0, int)

    @property
    def is_settled(self) -> bool:
        return len(self._scores) >= _SETTLED_BY

    def add(self, scores: Floats, called: Ints) -> None:
        """Keeps the first scores. ``called`` is 1 if said to be positive, 0 if negative, or -1."""
        kept = np.flatnonzero(~np.isnan(scores))[: _SETTLED_BY - len(self._scores)]
        self._scores = np.append(self._scores, scores[kept])
        self._called = np.append(self._called, called[kept])

    @property
    def are_confidences(self) -> bool:
        scores = self._scores
        n = len(scores)
        negative = scores[self._called == 0]
        positive = scores[self._called == 1]
        if len(negative) >= 10 and len(negative) > n / 20:
            is_reversed = len(positive) > 0 and np.mean(positive < _HALF) > 0.9
            if is_reversed or np.median(negative) < _HALF:
                return False
            # A threshold above a half also leaves high scores on negatives, but the lowest ones.
            overlap = (negative[:, None] > positive[:100]).mean() if len(positive) else 1
            return bool(overlap > 0.1 and np.mean(negative < _HALF) < 0.25)
        low = int(np.count_nonzero(scores < _HALF))
        is_lopsided = n >= 200 and low <= n / 50 and len(np.unique(scores)) > 20
        return is_lopsided or (low <= n / 20 and bool(bdtr(low, n, 1 - self._recall) < 1e-6))
