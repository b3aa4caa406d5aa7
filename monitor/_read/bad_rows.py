"""What becomes of a reference that has bad rows."""

from monitor._base.errors import InputError

_ROWS_SHOWN = 10
_SLIPS = 3
"""This many scores out of range may be slips. More are another kind of score."""


def refuse_unless_few(bad: list[str], good: int, may_skip: bool) -> None:
    """Rows that another option would read are not a random part, so they cannot be left out."""
    misread = [
        line for line in bad if any(x in line for x in ("--scores", "multi-label", "--answer"))
    ]
    if len(misread) > max(_SLIPS, good / 100):
        raise InputError(describe_bad_rows(list(dict.fromkeys([*misread, *bad]))))
    if not (may_skip and good):
        fix = "\nCorrect them, or leave them out with --skip-bad-rows." if len(bad) < good else ""
        raise InputError(describe_bad_rows(bad) + fix)


def describe_bad_rows(bad: list[str]) -> str:
    more = [f"and {len(bad) - _ROWS_SHOWN} more"] if len(bad) > _ROWS_SHOWN else []
    heading = f"{len(bad)} bad row{'s' * (len(bad) > 1)}:"
    return "\n  ".join([heading, *bad[:_ROWS_SHOWN], *more])
