"""Quantifiers that count a classifier's outputs, with or without correcting for its errors."""

from typing import TYPE_CHECKING

from mlquantify._lazy import lazily

if TYPE_CHECKING:
    from mlquantify.counting._adjusted import GACC, GPACC
    from mlquantify.counting._plain import CC, PCC
    from mlquantify.counting._threshold import ACC, MS, MS2, T50, TAC, TMAX, TX
else:
    __getattr__, __dir__ = lazily(
        __name__,
        {"_adjusted": "GACC GPACC", "_plain": "CC PCC", "_threshold": "ACC MS MS2 T50 TAC TMAX TX"},
    )

__all__ = ["ACC", "CC", "GACC", "GPACC", "MS", "MS2", "PCC", "T50", "TAC", "TMAX", "TX"]
