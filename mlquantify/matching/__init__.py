"""Quantifiers that find the mix of the classes' score distributions that matches a set's."""

from typing import TYPE_CHECKING

from mlquantify._lazy import lazily

if TYPE_CHECKING:
    from mlquantify.matching._blend import Blend
    from mlquantify.matching._histogram import DyS, HDy
    from mlquantify.matching._wmm import WMM
else:
    __getattr__, __dir__ = lazily(
        __name__, {"_blend": "Blend", "_histogram": "DyS HDy", "_wmm": "WMM"}
    )

__all__ = ["WMM", "Blend", "DyS", "HDy"]
