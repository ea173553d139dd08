"""A boosted model from noised sums: a curve for each feature, and then small trees."""
