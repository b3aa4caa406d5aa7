"""SQLite: one file for each stream, with its state, its migrations and the label join."""
