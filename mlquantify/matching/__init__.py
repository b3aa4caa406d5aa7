"""Quantifiers that find the mix of the classes' score distributions that matches a set's."""

from mlquantify.matching._histogram import DyS, HDy
from mlquantify.matching._wmm import WMM

__all__ = ["WMM", "DyS", "HDy"]
