"""Tallies that are made in another process: their format, and both ends of their way."""
