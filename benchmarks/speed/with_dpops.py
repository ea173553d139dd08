"""A whole step as `fit` takes it: sampling, canaries, cryptographic noise and the update."""

from collections.abc import Callable

import numpy as np

import dpops
from benchmarks.speed.shapes import BATCHES_IN_THE_DATA, CLIP_NORM, NOISE, Shape, serve
from dpops.cycle.arrays import as_rows, made_up_like
from dpops.training.backend import keras
from dpops.training.canaries import Canaries
from dpops.training.checks import checked_step
from dpops.training.losses import RowLoss
from dpops.training.step import Learner
from dpops.training.trainer import Trainer


def make_step(shape: Shape) -> Callable[[], object]:
    rows, people = as_rows(*shape.rows())
    model = keras.Sequential([keras.Input(shape.row), *shape.keras_layers(keras.layers)])
    loss = RowLoss.of(keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    step = checked_step(
        Learner(model, loss, keras.optimizers.SGD(0.01)), made_up_like(rows), CLIP_NORM
    )
    run = dpops.DpSgd(sampling_rate=1 / BATCHES_IN_THE_DATA, noise_multiplier=NOISE, steps=10**6)
    trainer, canaries = Trainer(step, run, len(rows)), Canaries(step.team)
    batches = trainer.batches(np.concatenate([people.owners, len(rows) + canaries.owners]))
    return lambda: trainer.take_step(rows, next(batches), canaries)


if __name__ == "__main__":
    serve(make_step)
