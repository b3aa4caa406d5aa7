"""Quantifiers that maximise the likelihood of a set's records."""

from mlquantify.likelihood._emq import EMQ

__all__ = ["EMQ"]
