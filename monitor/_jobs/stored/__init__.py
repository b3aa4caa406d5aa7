"""A stream that outlives its process: what `run` and `update` share."""
