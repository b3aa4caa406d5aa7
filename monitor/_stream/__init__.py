"""The order of the stages: one path from checked input to steps and snapshots."""
