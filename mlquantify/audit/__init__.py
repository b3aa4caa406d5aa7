"""Corrects estimates with a random sample of true labels.

:func:`corrected` is the estimator. It takes :class:`LabelSums`, and for a window of a series also
the :func:`forecast` that earlier windows give. Where fallible reviewers have judged more records,
:func:`lifted` improves what it takes. Arrays end in an axis for the classes.
"""

from mlquantify.audit._answers import (
    AnswerSums,
    Lifted,
    Part,
    fitted_trust,
    hinted,
    is_checked_at_random,
    lifted,
    skip_range,
    unchecked,
)
from mlquantify.audit._correction import corrected, recalibrated
from mlquantify.audit._forecast import History, forecast
from mlquantify.audit._quality import Quality, by_outcome, quality
from mlquantify.audit._reach import expansions, reached, strangeness
from mlquantify.audit._sums import LabelSums, Moments

__all__ = [
    "AnswerSums",
    "History",
    "LabelSums",
    "Lifted",
    "Moments",
    "Part",
    "Quality",
    "by_outcome",
    "corrected",
    "expansions",
    "fitted_trust",
    "forecast",
    "hinted",
    "is_checked_at_random",
    "lifted",
    "quality",
    "reached",
    "recalibrated",
    "skip_range",
    "strangeness",
    "unchecked",
]
