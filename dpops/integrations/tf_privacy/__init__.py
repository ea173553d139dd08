"""Trains TensorFlow Privacy models and charges the training to a budget.

Import this package before TensorFlow or TensorFlow Privacy.
"""

from dpops.integrations.tf_privacy import library as _library  # noqa: F401
from dpops.integrations.tf_privacy.training import fit, mechanism

__all__ = ["fit", "mechanism"]
