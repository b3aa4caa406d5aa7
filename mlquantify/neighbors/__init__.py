"""Quantifiers that work on the records' features, through their nearest neighbours."""

from mlquantify.neighbors._pwk import PWK

__all__ = ["PWK"]
