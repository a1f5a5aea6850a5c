"""The simulated cloud behind `demo`, the tests and the benchmarks."""
