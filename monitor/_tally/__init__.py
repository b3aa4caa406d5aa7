"""From batches to sums by pane and segment."""
