"""A scripted stream through the real daemon."""
