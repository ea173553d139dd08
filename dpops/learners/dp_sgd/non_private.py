"""Trains a project's model with plain Keras and no privacy. Use it on public data only."""

import numpy as np

from dpops.data.population import Rows
from dpops.learners.dp_sgd.encoder import NetworkEncoder
from dpops.learners.dp_sgd.export import export_tabular
from dpops.learners.dp_sgd.tabular import encode_rows, project_step
from dpops.learners.saved_model.backend import keras, tf
from dpops.project.project import Project
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact

_STEPS, _BATCH, _RATE = 2_000, 512, 0.02


def train_without_privacy(project: Project, rows: Rows, schema: Schema) -> Artifact:
    """Train and export the project's network with no clipping or noise."""
    encoder = NetworkEncoder(schema)
    spec, batch = project_step(project, encoder).spec, encode_rows(rows, encoder)
    rate = _RATE if len(spec.model.trainable_variables) <= 2 else _RATE / 10
    schedule = keras.optimizers.schedules.CosineDecay(rate, _STEPS)
    spec.model.compile(keras.optimizers.Adam(schedule), lambda y, out: spec.loss(y, out))
    arrays = [tf.constant(part) for part in (batch.labels, *batch.inputs)]

    def chosen(picks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        labels, *inputs = (tf.gather(array, picks) for array in arrays)
        return encoder.expand(*inputs), labels

    picks = np.random.default_rng().integers(0, len(batch), (_STEPS, _BATCH))
    batches = tf.data.Dataset.from_tensor_slices(picks).map(chosen)
    spec.model.fit(batches, shuffle=False, verbose=0)
    return export_tabular(spec.model, encoder, "{}")
