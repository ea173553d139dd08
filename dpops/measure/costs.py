"""The number of histograms that each measurement takes, kept apart so planning needs no NumPy."""

HISTOGRAMS_PER_RANGE = 2
HISTOGRAMS_PER_BINS = 3
# A number in a synthetic table takes one more, for its decimals.
HISTOGRAMS_PER_DOMAIN = HISTOGRAMS_PER_BINS + 1
# Drift is counted for each feature, and also for the label and for the score.
DRIFT_COLUMNS_BESIDES_FEATURES = 2
