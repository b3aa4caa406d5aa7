"""From bytes to checked, columnar batches."""
