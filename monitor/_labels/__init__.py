"""Everything about labels: the sample, the join, the lists, their sums and the correction."""
