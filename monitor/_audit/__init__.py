"""True labels: joining them to records, tallying them, and checking that they are random."""
