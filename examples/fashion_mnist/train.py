"""The tanh CNN of Tramèr and Boneh (2021) on Fashion-MNIST, with their published settings.

Fashion-MNIST is by Xiao, Rasul and Vollgraf (Zalando Research, 2017), under the MIT licence. Keras
downloads it, unless a folder with its four files is given as the argument.
"""

import gzip
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import dpops

IMAGES, BATCH, EPOCHS = 60_000, 2_048, 40


def load(folder: str | None) -> Any:
    if folder is None:
        return keras.datasets.fashion_mnist.load_data()

    def read(name: str, header: int) -> Any:
        return np.frombuffer(gzip.decompress(Path(folder, name).read_bytes()), np.uint8, -1, header)

    return [
        (read(f"{part}-images-idx3-ubyte.gz", 16), read(f"{part}-labels-idx1-ubyte.gz", 8))
        for part in ("train", "t10k")
    ]


def main() -> None:
    (x, y), (x_test, y_test) = load(sys.argv[1] if len(sys.argv) > 1 else None)
    x, x_test = (images.reshape(-1, 28, 28, 1) / np.float32(255) for images in (x, x_test))
    model = keras.Sequential(
        [
            layers.ZeroPadding2D(2),
            layers.Conv2D(16, 8, strides=2, activation="tanh"),
            layers.MaxPool2D(2, strides=1),
            layers.Conv2D(32, 4, strides=2, activation="tanh"),
            layers.MaxPool2D(2, strides=1),
            layers.Flatten(),
            layers.Dense(32, "tanh"),
            layers.Dense(10),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(4.0, momentum=0.9), loss)

    run = dpops.DpSgd(
        sampling_rate=BATCH / IMAGES, noise_multiplier=2.15, steps=EPOCHS * IMAGES // BATCH
    )
    with tempfile.TemporaryDirectory() as scratch:
        ledger = dpops.Ledger.create(f"sqlite:///{scratch}/ledger.db")
        ledger.create_budget("images", epsilon=3.0, delta=1e-5, unit="row", typical=run)
        charge = ledger.charge("images", run, purpose="Classify clothes")
        trained = dpops.fit(model, x, y, charge=charge, people=IMAGES, clip_norm=0.1, average=True)

    # The test images are public, so their exact accuracy may be printed.
    accuracy = np.mean(model.predict(x_test, 1000, verbose=0).argmax(axis=1) == y_test)
    print(f"Test accuracy {accuracy:.2%} at ε = {trained.epsilon:.2f}, δ = 1e-05")


if __name__ == "__main__":
    main()
