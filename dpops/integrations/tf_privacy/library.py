"""Imports TensorFlow Privacy with Keras 2, skipping its Estimator parts, which fail to import."""

import os
import sys
from importlib import import_module
from importlib.metadata import version

from dpops import extras
from dpops.errors import InputError

__all__ = ["keras2", "tf", "tfp"]

# The accounting is derived from this version's source, and reads its private attributes.
_VERSION = "0.9.0"
_OPTIMIZERS = ("Adagrad", "Adam", "SGD")
_NAMES = {
    "optimizers.dp_optimizer_keras": [f"DPKeras{name}Optimizer" for name in _OPTIMIZERS],
    "optimizers.dp_optimizer_keras_vectorized": [
        f"VectorizedDPKeras{name}Optimizer" for name in _OPTIMIZERS
    ],
    "keras_models.dp_keras_model": ["DPModel", "DPSequential"],
    "dp_query.gaussian_query": ["GaussianSumQuery"],
    "fast_gradient_clipping.layer_registry": ["make_default_layer_registry"],
    "analysis.compute_dp_sgd_privacy_lib": ["compute_dp_sgd_privacy_statement"],
}

extras.require("tf-privacy")
if version("tensorflow-privacy") != _VERSION:
    raise InputError(f"dpops supports only tensorflow-privacy {_VERSION}. Install that version.")
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
vars(sys)["skip_tf_privacy_import"] = True

from dpops.learners.saved_model.backend import tf  # noqa: E402

keras2, tfp = import_module("tf_keras"), import_module("tensorflow_privacy")
if tf.keras.Model is not keras2.Model:
    raise InputError(
        "TensorFlow Privacy needs tf.keras to be Keras 2. Import dpops.integrations.tf_privacy "
        "before TensorFlow, or start Python with TF_USE_LEGACY_KERAS=1."
    )

# skip_tf_privacy_import leaves the package empty, but users' code expects these names in it.
for _module, _names in _NAMES.items():
    for _name in _names:
        setattr(tfp, _name, getattr(import_module(f"tensorflow_privacy.privacy.{_module}"), _name))
