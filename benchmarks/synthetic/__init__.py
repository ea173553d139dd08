"""Benchmarks of synthetic tables. `make synthetic` runs them."""
