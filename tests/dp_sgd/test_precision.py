"""Steps run in full float32, on which the margins of the norms rest."""

import numpy as np
import pytest

import dpops
from dpops.learners.dp_sgd.checks import checked_step
from dpops.learners.dp_sgd.losses import RowLoss
from dpops.learners.dp_sgd.step import Batch, ModelSpec
from dpops.learners.saved_model.backend import keras, tf

ROWS = Batch((np.ones((4, 2), np.float32),), np.zeros(4, np.float32))


def step():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    return checked_step(
        ModelSpec(model, RowLoss.from_keras("mse"), keras.optimizers.SGD()), ROWS, 1.0
    )


def test_tf32_is_off_in_a_step_even_if_it_was_turned_on_after_the_check():
    checked, config, seen = step(), tf.config.experimental, []
    clipped = checked._clipped

    def watched(*given):
        seen.append(config.tensor_float_32_execution_enabled())
        return clipped(*given)

    checked._clipped = watched
    config.enable_tensor_float_32_execution(True)
    checked.gradient(ROWS, 1, 1)
    assert seen == [False]


def test_a_setting_that_rounds_float32_further_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TF_SET_ONEDNN_FPMATH_MODE", "BF16")
        with pytest.raises(dpops.InputError, match="TF_SET_ONEDNN_FPMATH_MODE"):
            step()
    tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
    try:
        with pytest.raises(dpops.InputError, match="auto_mixed_precision"):
            step()
    finally:
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision": False})
