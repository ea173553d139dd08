"""The three models that are timed, and the timing. It imports no framework."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

NOISE, CLIP_NORM, BATCHES_IN_THE_DATA = 1.0, 1.0, 25
_WARM_UP, _SECONDS = 5, 0.4


@dataclass(frozen=True)
class Shape:
    row: tuple[int, ...]
    widths: tuple[int, ...]
    batch: int

    def rows(self) -> tuple[Any, Any]:
        random, count = np.random.default_rng(0), BATCHES_IN_THE_DATA * self.batch
        x = random.standard_normal((count, *self.row), np.float32)
        return x, random.integers(0, self.widths[-1], count)

    def keras_layers(self, layers: Any) -> list[Any]:
        """For Keras 2 or 3. An image first passes two convolutions, each with a max-pool."""
        front = []
        if len(self.row) > 1:
            front = [
                layers.ZeroPadding2D(2),
                *(layers.Conv2D(16, 8, 2, activation="tanh"), layers.MaxPool2D(2, 1)),
                *(layers.Conv2D(32, 4, 2, activation="tanh"), layers.MaxPool2D(2, 1)),
                layers.Flatten(),
            ]
        hidden = [layers.Dense(width, "tanh") for width in self.widths[:-1]]
        return [*front, *hidden, layers.Dense(self.widths[-1])]


SHAPES = {
    "tabular": Shape((256,), (128, 64, 2), 1024),
    "wide": Shape((784,), (512, 512, 10), 512),
    "cnn": Shape((28, 28, 1), (32, 10), 512),
}


def serve(make_step: Callable[[Shape], Callable[[], object]]) -> None:
    """Time the model that the command line names, once for each line on standard input."""
    step = make_step(SHAPES[sys.argv[1]])
    for _ in range(_WARM_UP):
        step()
    for _ in sys.stdin:
        times: list[float] = []
        while sum(times) < _SECONDS or len(times) < 5:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        print(
            1000 * median(times),
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
            flush=True,
        )
