"""Generators of synthetic tables: from noised marginals, or a network trained with DP-SGD."""
