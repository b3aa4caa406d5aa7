"""Why rows are left out."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """Why a record was left out. The values are metric labels."""

    MALFORMED = "malformed"
    TOO_LONG = "too_long"
    NO_PREDICTION = "no_prediction"
    BAD_PROBA = "bad_proba"
    UNKNOWN_CLASS = "unknown_class"
    BAD_FEATURES = "bad_features"
    BAD_TIMESTAMP = "bad_timestamp"
    FUTURE_TIMESTAMP = "future_timestamp"
    LATE = "late"
    BAD_FIELD = "bad_field"
    MODEL_VERSION = "model_version"
    DROPPED = "dropped"
    NO_ANSWER = "no_answer"


class Fault(NamedTuple):
    reason: Reason
    message: str
    records: int = 1
    """How many the row stands for."""


Faults = dict[int, Fault]
"""The first thing wrong with each bad row."""


def records_by_reason(faults: Faults) -> Counter[str]:
    totals = Counter[str]()
    for fault in faults.values():
        totals[fault.reason.value] += fault.records
    return totals


class Origin(NamedTuple):
    """What is known of a rejected row."""

    ts: int | None
    id: str | None


Origins = dict[int, Origin]


class Fates(NamedTuple):
    """Of the rows that were not counted in windows."""

    faults: Faults
    repeated: Sequence[int] = ()
    """Those whose ids had been seen."""
    late: Sequence[int] = ()
    """Those that came too late for their windows, and count only in their periods."""
