"""Every timed path, in processor time on one core, beside a peer in the same run."""
