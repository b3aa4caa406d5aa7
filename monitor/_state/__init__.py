"""Durable state: one SQLite file for each stream."""
