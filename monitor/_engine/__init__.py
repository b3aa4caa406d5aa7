"""From batches to windows with estimates. Nothing here does I/O or reads a clock."""
