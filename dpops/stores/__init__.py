"""Reaching the buckets and databases that sources, targets and the witness use."""
