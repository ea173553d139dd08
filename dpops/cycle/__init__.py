"""A retraining cycle. `runner` lists the stages, and each has a module of its own name."""
