"""Evaluates and tunes quantifiers on samples with many different class mixes."""

from mlquantify.model_selection._protocols import APP, NPP, UPP
from mlquantify.model_selection._reference import held_out_outputs
from mlquantify.model_selection._search import GridSearchQ, evaluate

__all__ = ["APP", "NPP", "UPP", "GridSearchQ", "evaluate", "held_out_outputs"]
