"""Corrects estimates with a random sample of true labels.

:func:`corrected` is the estimator. It takes :class:`LabelSums`, and for a window of a series also
the :func:`forecast` that earlier windows give. Arrays end in an axis for the classes.
"""

from mlquantify.audit._columns import (
    Sample,
    audited,
    sums_of_sample,
    sums_of_survey,
    survey_rows,
    surveyed,
)
from mlquantify.audit._correction import Line, Prior, corrected
from mlquantify.audit._forecast import History, forecast
from mlquantify.audit._reach import expansions, reached, strangeness
from mlquantify.audit._sums import LabelSums, Moments

__all__ = [
    "History",
    "LabelSums",
    "Line",
    "Moments",
    "Prior",
    "Sample",
    "audited",
    "corrected",
    "expansions",
    "forecast",
    "reached",
    "strangeness",
    "sums_of_sample",
    "sums_of_survey",
    "survey_rows",
    "surveyed",
]
