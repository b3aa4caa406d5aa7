"""How shares and moves are written, wherever people read them.

The status page's script and the alerting rules follow the same rule, and tests hold them to it.
"""

from math import floor

_MOST_DIGITS = 4
_MOST_DIGITS_OF_A_MOVE = 3


def share_text(share: float) -> str:
    """A share in percent. One that is very near 0 or 1 gets more decimals.

    >>> [share_text(x) for x in (0.1025, 0.0021, 0.9997, 3.9e-11, -1e-9)]
    ['10.3%', '0.21%', '99.970%', '0.0%', '0.0%']
    """
    return f"{_percent(share, min(share, 1 - share), _MOST_DIGITS)}%"


def span_text(lower: float, upper: float) -> str:
    return f"{share_text(lower)} to {share_text(upper)}"


def points_text(move: float) -> str:
    """The size of a move, in percentage points."""
    return _percent(abs(move), abs(move), _MOST_DIGITS_OF_A_MOVE)


def move_text(move: float) -> str:
    """A move in percentage points, with its sign.

    >>> [move_text(x) for x in (0.0152, -0.0004, -1e-9)]
    ['+1.5', '-0.040', '0.0']
    """
    size = points_text(move)
    sign = "-" if move < 0 else "+"
    return sign + size if float(size) else size


def _percent(value: float, nearness: float, most_digits: int) -> str:
    """A value times 100, as text. Halves are rounded up, as in JavaScript and PromQL."""
    digits = 1 + sum(nearness < 10.0**-power for power in range(2, most_digits + 1))
    if nearness < 10.0 ** -(most_digits + 2):
        digits = 1
    units = floor(value * 10 ** (digits + 2) + 0.5)
    return f"{units / 10**digits:.{digits}f}"
