"""Generators of known ground truth, shared by the tests and the benchmarks."""
