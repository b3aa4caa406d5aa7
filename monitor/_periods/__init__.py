"""Figures for days, weeks and months."""
