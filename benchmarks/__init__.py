"""Measurements of speed, accuracy and false alarms. docs/benchmarks.md has the figures."""
