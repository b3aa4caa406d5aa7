"""The ways in: fit, replay, update, inspect, the Python stream and the daemon."""
