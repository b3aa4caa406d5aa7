"""A stream's settings together with its models, checked against each other."""
