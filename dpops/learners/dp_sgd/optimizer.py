"""The optimizer for models that dpops builds."""

from collections.abc import Sequence

from dpops.learners.saved_model.backend import keras, tf

_BETA_1, _BETA_2 = 0.9, 0.999


class SharedAdam(keras.optimizers.Optimizer):  # type: ignore[misc]
    """Adam with one second moment for each variable, not for each weight.

    DP noise has the same scale in every weight. Adam's per-weight scaling would move the weights
    whose gradient is only noise as fast as those whose gradient carries signal.
    """

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._means = [self.add_variable_from_reference(v, "mean") for v in variables]
        self._squares = [self.add_variable((), name="square") for _ in variables]

    def update_step(self, gradient: tf.Tensor, variable: keras.Variable, rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        mean, square = self._means[index], self._squares[index]
        steps = tf.cast(self.iterations + 1, tf.float32)
        mean.assign(_BETA_1 * mean + (1 - _BETA_1) * gradient)
        square.assign(_BETA_2 * square + (1 - _BETA_2) * tf.reduce_mean(tf.square(gradient)))
        scale = tf.sqrt(square / (1 - _BETA_2**steps)) + 1e-12
        variable.assign_sub(rate * mean / (1 - _BETA_1**steps) / scale)
