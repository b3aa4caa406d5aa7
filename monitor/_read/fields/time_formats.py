"""Works out from a whole column how its times are written."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import islice
from typing import Any

from monitor._base.errors import Question
from monitor._data.names import is_blank, spelling
from monitor._read import questions

DAY_NUMBER = re.compile(r"[3-5]\d{4}([.,]\d+)?")
_CLOCK = r"(?:[T ,]+(\d{1,2})[:.](\d\d)(?:[:.](\d\d)([.,]\d+)?)? ?([AP]M)? ?(Z|[+-][\d:]+)?)?"
NUMERIC_DATE = re.compile(r"(\d{1,4})[/.-](\d{1,2})[/.-](\d{1,4})" + _CLOCK)
_CERTAIN = ("%Y%m", "%Y%m%d%H%M")
"""As epoch numbers, these would all lie in one hour of the 1970s."""
_READ_ALONE = ("%Y%m%d", "%Y%m%d%H%M%S")
_FROM_A_YEAR = re.compile(r"(19|20)\d\d\d{0,4}([.,]\d+)?")
_SAMPLED = 200
_MOST = 0.9
"""Of the values must agree, so that a few odd rows decide nothing."""


def format_of_column(chunks: Iterable[Sequence[Any]], needs_times: bool) -> str | None:
    """A column's time format, or None where each value shows its own. It may raise a question."""
    undecided = None
    for values in chunks:
        sample = _texts(values[:: max(len(values) // _SAMPLED, 1)])
        if undecided is None and not any(_short_date(text) for text in sample):
            return _of_numbers(sample, needs_times) if sample else None
        dates = list(filter(None, map(_short_date, _texts(values))))
        firsts = {date[1] for date in dates}
        lasts = {date[3] for date in dates}
        if len(lasts) > len(firsts) and max(map(len, lasts)) < 4:  # years change least
            raise questions.year_first(dates[0].string)
        if orders := list(filter(None, map(order_of, dates))):
            return max(("day-first", "month-first"), key=orders.count)
        undecided = undecided or dates[0].string
    if undecided:
        raise questions.day_or_month(undecided)
    return None


def doubt_about(values: Sequence[Any]) -> Question | None:
    """Asks about a stream's first times, which are read as epoch numbers but look like dates."""
    texts = _texts(values[:_SAMPLED])
    patterns = [x for x in questions.DIGIT_PATTERNS if x.startswith("%Y%")]
    fitting = [x for x in patterns if texts and all(_spells(text, x) for text in texts)]
    return questions.digits(texts[0], fitting) if fitting else None


def order_of(date: re.Match[str]) -> str | None:
    first = int(date[1]) > 12
    second = int(date[2]) > 12
    return None if first == second else "day-first" if first else "month-first"


def padded(text: str, pattern: str) -> str:
    """Puts back the leading zeros that digits lose as a number."""
    is_compact = text.isdecimal() and re.fullmatch(r"(%[YymdHMSj])+", pattern)
    return text.zfill(len(datetime(2000, 1, 1).strftime(pattern))) if is_compact else text


def _texts(values: Sequence[Any]) -> list[str]:
    return [spelling(value).upper() for value in values if not is_blank(value)]


def _short_date(text: str) -> re.Match[str] | None:
    """Matches a date that does not start with a year of four digits."""
    parts = NUMERIC_DATE.match(text)
    return parts if parts and len(parts[1]) < 4 else None


def _of_numbers(texts: list[str], needs_times: bool) -> str | None:
    def holds(test: Any) -> bool:
        return sum(bool(test(text)) for text in texts) >= _MOST * len(texts)

    def spells(pattern: str) -> bool:
        misses = (text for text in texts if not _spells(text, pattern))
        return next(islice(misses, int((1 - _MOST) * len(texts) + 1e-9), None), None) is None

    if not holds(re.compile(r"\d{1,14}([.,]\d+)?").fullmatch) or any(map(spells, _READ_ALONE)):
        return None
    example = texts[len(texts) // 2]
    if holds(DAY_NUMBER.fullmatch):
        raise questions.days_or_seconds(example)
    patterns = list(filter(spells, questions.DIGIT_PATTERNS))
    if certain := [pattern for pattern in patterns if pattern in _CERTAIN]:
        return certain[0]
    patterns = [x for x in patterns if len(example) >= len(padded("0", x)) - 1]
    if example < "2":  # as epoch seconds, the others lie far ahead
        patterns = [x for x in patterns if x != "%y%m%d%H%M"]
    if needs_times and (patterns or holds(_FROM_A_YEAR.fullmatch)):
        raise questions.digits(example, patterns)
    return "epoch" if DAY_NUMBER.fullmatch(texts[0]) else None


def _spells(text: str, pattern: str) -> bool:
    try:
        moment = datetime.strptime(text := padded(text, pattern), pattern)
    except ValueError:
        return False
    return moment.strftime(pattern) == text and ("%Y" not in pattern or 1950 < moment.year < 2100)
