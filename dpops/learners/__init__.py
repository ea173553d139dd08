"""The algorithms that train a model under a charge."""
