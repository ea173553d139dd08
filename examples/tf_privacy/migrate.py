"""A TensorFlow Privacy script put under a budget. The marked lines are all that changed.

Run it with an empty folder for the ledger and the served model: python migrate.py FOLDER
"""

import dpops  # added
from dpops.integrations import tf_privacy  # added, before TensorFlow

# isort: split
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_privacy

# Dummy visits, two for each patient.
random = np.random.default_rng()
x = random.normal(size=(25_000, 8)).astype("float32")
y = (x[:, 0] - x[:, 1] + random.normal(size=len(x)) > 0).astype("float32")
patient = np.arange(len(x)) // 2
members = x[:20_000], y[:20_000], patient[:20_000]
held_out = x[20_000:], y[20_000:], patient[20_000:]

model = tf.keras.Sequential(
    [tf.keras.layers.Dense(8, "relu", input_shape=(8,)), tf.keras.layers.Dense(1)]
)
model.compile(
    optimizer=tensorflow_privacy.VectorizedDPKerasSGDOptimizer(
        l2_norm_clip=1.0, noise_multiplier=1.5, num_microbatches=100, learning_rate=0.5
    ),
    loss=tf.keras.losses.BinaryCrossentropy(from_logits=True, reduction="none"),
)

# Added. A real ledger is created once, and opened with dpops.Ledger.open from then on.
folder = Path(sys.argv[1])
ledger = dpops.Ledger.create(f"sqlite:///{folder}/ledger.db")
plan = {"epochs": 3, "batch_size": 100, "people": 10_000}
run = tf_privacy.mechanism(model, **plan)
ledger.create_budget("patients", epsilon=3.0, delta=1e-6, unit="patient", typical=run)

# In place of model.fit(x, y, epochs=3, batch_size=100).
x, y, patient = members
trained = tf_privacy.fit(
    model, x, y, **plan, person=patient, ledger=ledger, budget="patients", purpose="risk model"
)

# In place of model.evaluate and model.save.
charge = ledger.charge("patients", dpops.Gaussian(noise_multiplier=5), purpose="measuring")
trained.measure(members, held_out, charge=charge)
print(f"ε = {trained.epsilon:.2f}: {trained.deploy(folder / 'risk', min_auc=0.7)}")
