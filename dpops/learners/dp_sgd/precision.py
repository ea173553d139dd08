"""Keeps TensorFlow from computing float32 products at reduced precision.

A person's gradient norm and their contribution to the sum come from different matrix products. The
norms have a margin for float32's rounding error. The errors of TF32 and bfloat16 are thousands of
times larger, which could let a contribution exceed the clip norm.
"""

import os

from dpops.errors import InputError
from dpops.learners.saved_model.backend import tf

_VARIABLES = ("TF_SET_ONEDNN_FPMATH_MODE", "ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE")


def turn_off_tf32() -> None:
    """Disable TF32. Call it before each step: the setting is process-wide and on by default."""
    tf.config.experimental.enable_tensor_float_32_execution(False)


def refuse_reduced_precision() -> None:
    """Raise `InputError` if the user turned on mixed precision or oneDNN's reduced precision."""
    options = tf.config.optimizer.get_experimental_options()
    chosen = [name for name, on in options.items() if on and "mixed_precision" in name]
    chosen += [
        name for name in _VARIABLES if os.environ.get(name, "").upper() not in ("", "STRICT")
    ]
    if chosen:
        raise InputError(
            f"{chosen[0]} makes TensorFlow compute with fewer bits than float32, so clipping "
            "would be inexact. Turn it off."
        )
