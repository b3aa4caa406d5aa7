"""The daemon: a thread for each stream, the HTTP routes and the metrics."""
