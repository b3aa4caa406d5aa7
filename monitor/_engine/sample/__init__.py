"""Chooses the records to be labelled."""
