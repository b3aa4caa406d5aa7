"""How a column writes numbers that may be above a thousand: its marks, and its currency."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlquantify.typing import Array, Bools, Floats
from monitor._read.fields.numbers import TWO_READINGS, numbers

_SIGN = (
    r"(?:[A-Z]{1,3} ?)?[$¢-¥\u20a0-\u20bf]|[円元원]|[SB]/\.?"
    r"|(?!(?i:bn|mn|mi[ol]|tsd|mrd))[^\W\d_]{2,3}\.?"  # a code or a short word, but no multiple
)
_CURRENCY = re.compile(
    rf"(?m)^[^\S\n]*({_SIGN})(?=[^\S\n]*[\d.])|(?<=[\d-])[^\S\n]*({_SIGN})[^\S\n]*$"
)
_UNCLEAR = re.compile(rf"(?m)^[^\S\n]*({TWO_READINGS})[^\S\n]*$")
_MARKED = re.compile(r"(?m)^[^.,\n]*(?:[.,]\d+)*?(?:([.,])\d{3}\1\d{3}|([.,])\d+)[^.,\n]*$")
_WHOLE = re.compile(r"(?m)^[^\S\n]*[+-]?\d+[^\S\n]*$")
_TELLING = 0.05
"""Clear numbers that are fewer than this part of the unclear ones may be slips."""
_OTHER_MARK = {".": ",", ",": "."}

ReadNumbers = Callable[[str, Any], tuple[Floats, Bools]]
"""Takes a key and its values, and reads them in that column's notation."""


@dataclass(frozen=True)
class Notation:
    thousands: str | None = None
    """The mark for them, which may be none. It is None until something has settled it."""
    currency: str | None = None
    unclear: str | None = None
    """A number that has two readings, while the mark is not settled."""

    @classmethod
    def given(cls, decimal: str | None, thousands: str | None) -> Self:
        if thousands is not None:
            return cls(thousands if thousands in _OTHER_MARK else "")
        return cls(_OTHER_MARK[decimal] if decimal else None)

    def settled_by(self, values: Sequence[Any] | Array) -> "Notation":
        """Settles what is still open, as far as these values of the column show it."""
        if isinstance(values, np.ndarray) or (self.thousands is not None and self.currency):
            return self
        text = "\n".join(x for x in values if type(x) is str)
        signs = Counter(map("".join, _CURRENCY.findall(text) if re.search(_SIGN, text) else ()))
        currency = self.currency or next((sign for sign, _ in signs.most_common(1)), None)
        if self.thousands is not None:
            return Notation(self.thousands, currency)
        thousands, unclear = _marks(_CURRENCY.sub("", text) if signs else text)
        return Notation(thousands, currency, unclear)

    def read(self, values: Sequence[Any] | Array) -> tuple[Floats, Bools]:
        """Reads as ``numbers`` does. While unsettled, 1.234 has decimals and 1,234 is no number."""
        if self.currency and not isinstance(values, np.ndarray):
            values = [_CURRENCY.sub(self._if_foreign, x) if type(x) is str else x for x in values]
        floats, others = numbers(values, self.thousands or "")
        if self.unclear:
            others |= [type(x) is str and "," in x and bool(_UNCLEAR.match(x)) for x in values]
            floats[others] = np.nan
        return floats, others

    def _if_foreign(self, sign: re.Match[str]) -> str:
        return "" if self.currency in sign.groups() else sign[0]

    def __str__(self) -> str:
        marks = {".": "with dots for thousands", ",": "with commas for thousands"}
        currency = self.currency and f"in {self.currency}"
        return " ".join(filter(None, ["numbers", marks.get(self.thousands or ""), currency]))


def _marks(text: str) -> tuple[str | None, str | None]:
    """The mark for thousands, or else an unclear number, if there is one.

    >>> _marks("1.373\\n470,03"), _marks("1.373\\n470"), _marks("1.373\\n0.5"), _marks("470")
    (('.', None), (None, '1.373'), (',', None), (None, None))
    """
    if not (unclear := _UNCLEAR.findall(text)):
        return None, None
    clear = _MARKED.findall(_UNCLEAR.sub("", text))
    votes = Counter(grouping or _OTHER_MARK[decimal] for grouping, decimal in clear)
    for mark, other in _OTHER_MARK.items():
        if votes[mark] >= _TELLING * len(unclear) and votes[other] <= _TELLING * votes[mark]:
            return mark, None
    if "," not in text and not (votes["."] or _WHOLE.search(text)):
        return ",", None  # the other reading would only scale them all
    return None, unclear[0]
