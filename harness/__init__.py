"""What the tests and the benchmarks share: made-up streams, real processes and the oracle."""
