"""Corrects the estimates of windows by true labels."""
