"""How many histograms each measurement takes. Planning needs these without NumPy."""

HISTOGRAMS_PER_RANGE = 2
# Drift is counted for each feature, and also for the label and for the score.
DRIFT_COLUMNS_BESIDES_FEATURES = 2
