"""TensorFlow Privacy's fast clipping, on a batch that is ready.

It has no rule for a convolution, and clips such a model by each row's whole gradient.
"""

import os
import sys
from collections.abc import Callable

from benchmarks.speed.shapes import CLIP_NORM, NOISE, Shape, serve


def make_step(shape: Shape) -> Callable[[], object]:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    sys.skip_tf_privacy_import = True  # type: ignore[attr-defined]
    import tensorflow as tf
    from tensorflow_privacy.privacy.fast_gradient_clipping import layer_registry
    from tensorflow_privacy.privacy.keras_models.dp_keras_model import DPSequential

    keras = tf.keras
    batch = tuple(tf.constant(part[: shape.batch]) for part in shape.rows())
    model = DPSequential(
        l2_norm_clip=CLIP_NORM,
        noise_multiplier=NOISE,
        use_xla=os.environ.get("XLA") == "1",
        layer_registry=layer_registry.make_default_layer_registry(),
        layers=[keras.layers.InputLayer(shape.row), *shape.keras_layers(keras.layers)],
    )
    model.compile(
        keras.optimizers.legacy.SGD(0.01), keras.losses.SparseCategoricalCrossentropy(True)
    )
    step = tf.function(model.train_step)
    return lambda: [value.numpy() for value in step(batch).values()]


if __name__ == "__main__":
    serve(make_step)
