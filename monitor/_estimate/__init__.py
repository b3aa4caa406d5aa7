"""From tallies to estimates, without labels."""
