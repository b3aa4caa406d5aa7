"""Quantifiers that count a classifier's outputs, with or without correcting for its errors."""

from mlquantify.counting._adjusted import GACC, GPACC
from mlquantify.counting._plain import CC, PCC

__all__ = ["CC", "GACC", "GPACC", "PCC"]
