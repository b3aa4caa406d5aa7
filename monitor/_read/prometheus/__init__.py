"""Reads the histograms and counters that services export as counted records."""
