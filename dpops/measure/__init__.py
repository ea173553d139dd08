"""Figures computed from noised histograms, each with an interval that includes the noise."""
