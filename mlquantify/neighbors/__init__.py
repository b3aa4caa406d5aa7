"""Quantifiers that work on the records' features, through their nearest neighbours."""

from typing import TYPE_CHECKING

from mlquantify._lazy import lazily

if TYPE_CHECKING:
    from mlquantify.neighbors._pwk import PWK
else:
    __getattr__, __dir__ = lazily(__name__, {"_pwk": "PWK"})

__all__ = ["PWK"]
