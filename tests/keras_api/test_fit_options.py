"""Kinds of input, class weights, adaptive clipping, averaging and several rows of a person."""

import numpy as np
import pytest

import dpops
from dpops.learners.dp_sgd.step import Step
from dpops.learners.saved_model.backend import keras

layers = keras.layers
RUN = dpops.DpSgd(sampling_rate=0.2, noise_multiplier=1, steps=60)
RANDOM = np.random.default_rng(0)
WORDS, NUMBERS = RANDOM.integers(0, 9, (6000, 3)), RANDOM.normal(size=(6000, 2))
Y = NUMBERS[:, 0] + (WORDS[:, 0] > 4) > 1


@pytest.fixture
def pay(ledger):
    ledger.create_budget("people", epsilon=10_000, delta=1e-5)
    return lambda mechanism=RUN: ledger.charge("people", mechanism, purpose="test")


def two_inputs(pack):
    words, numbers = keras.Input((3,), dtype="int32"), keras.Input((2,))
    seen = layers.Flatten()(layers.Embedding(9, 4)(words))
    answer = layers.Dense(1, "sigmoid")(layers.Concatenate()([seen, numbers]))
    model = keras.Model(pack(words, numbers), answer)
    model.compile(keras.optimizers.AdamW(0.1), "binary_crossentropy")
    return model


def linear(loss="binary_crossentropy", activation="sigmoid"):
    model = keras.Sequential([layers.Dense(1, activation, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(1.0), loss)
    return model


def trainer_passed(trained):
    return {f.kind for f in trained.gate().evidence if f.outcome == "pass"} >= {
        "canaries",
        "trainer",
    }


@pytest.mark.parametrize("pack", [lambda *both: list(both), lambda w, n: {"the words": w, "n": n}])
def test_several_inputs_train_and_are_measured(pay, pack):
    model, charge = two_inputs(pack), pay()
    with pytest.raises(dpops.InputError, match="input_dim"):
        dpops.fit(model, pack(WORDS + 1, NUMBERS), Y, charge=charge, people=6000)
    halves = [(pack(WORDS[i::2], NUMBERS[i::2]), Y[i::2]) for i in (0, 1)]
    trained = dpops.fit(model, *halves[0], charge=charge, people=3000)
    found = trained.measure(*halves, charge=pay(dpops.Gaussian(noise_multiplier=0.5)))
    assert found.quality["auc"].value > 0.95
    assert trained.gate().passed


def test_class_weights_move_the_prediction_to_the_weighted_share(pay):
    model, y = linear(), np.arange(6000) % 10 == 0
    options = {"people": 6000, "clip_norm": 10, "class_weight": {1: 9}, "average": True}
    dpops.fit(model, np.zeros((6000, 1)), y, charge=pay(), **options)
    assert float(model(np.zeros((1, 1)))[0, 0]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("start", "people"), [(0.5, 6000), (50, 12_000)])
def test_the_clip_norm_finds_its_quantile_within_the_charged_sensitivity(
    pay, monkeypatch, start, people
):
    norms, update = [], Step.update
    monkeypatch.setattr(Step, "update", lambda s, g: (update(s, g), norms.append(s.clip_norm)))
    model = keras.Sequential([layers.Dense(1, use_bias=False)])
    model.compile(keras.optimizers.SGD(), lambda y, out: out[:, 0])
    run = dpops.DpSgd(sampling_rate=0.2, noise_multiplier=1, steps=250)
    x = np.linspace(0, 10, 6000)
    trained = dpops.fit(
        model, x, x, charge=pay(run), people=people, clip_norm=start, clip_quantile=0.7
    )
    assert np.mean(norms[-50:]) == pytest.approx(7, rel=0.06)
    assert trainer_passed(trained)


def test_a_persons_rows_are_averaged_before_they_are_clipped(pay):
    """Each person's rows are 3, 3 and -9. Clipped one by one, they would pull the other way."""
    x, person = np.tile([3.0, 3.0, -9.0], 2000), np.arange(6000) // 3
    moved = []
    for each in (1, 32):
        model = linear(lambda y, out: -out[:, 0], None)
        options = {"people": 2000, "person": person, "rows_per_person": each}
        trained = dpops.fit(model, x, x, charge=pay(), **options)
        moved.append(model.get_weights()[0].item())
        assert trainer_passed(trained)
    assert moved[0] > 10 > -10 > moved[1]
    with pytest.raises(dpops.InputError, match="trained with person"):
        trained.measure(
            (x, x), (x, x), charge=pay(dpops.Gaussian(noise_multiplier=1)), label_range=(0, 1)
        )


def test_binary_labels_must_be_zero_and_one(pay):
    with pytest.raises(dpops.InputError, match="0 and 1"):
        dpops.fit(linear(), NUMBERS, Y + 1, charge=pay(), people=6000)


def test_an_optimizers_moving_average_ends_in_the_model(pay):
    """The bias climbs by 0.1 a step, to 2. Keras's average starts at the first step's value."""
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.9), "mae")
    charge = pay(dpops.DpSgd(sampling_rate=1, noise_multiplier=1, steps=20))
    dpops.fit(model, np.zeros((1000, 1)), np.full(1000, 100), charge=charge, people=1000)
    average = 0.1
    for step in range(2, 21):
        average = 0.9 * average + 0.1 * (0.1 * step)
    assert model.get_weights()[1][0] == pytest.approx(average, abs=0.01)


def test_long_codes_are_told_apart_in_training_and_in_measuring(pay):
    """Float32 would round the two codes to one."""
    codes = [386661006, 386661007]
    lookup = layers.IntegerLookup(vocabulary=codes, output_mode="one_hot")
    model = keras.Sequential([keras.Input((1,), dtype="int64"), lookup, layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    rows = np.array(codes)[Y.astype(int)], Y
    trained = dpops.fit(model, *rows, charge=pay(), people=6000)
    found = trained.measure(rows, rows, charge=pay(dpops.Gaussian(noise_multiplier=1)))
    assert found.quality["auc"].value > 0.9


def test_an_embedding_that_is_too_small_for_its_lookup_is_refused_for_free(pay):
    lookup = layers.IntegerLookup(vocabulary=[30, 10, 20])
    tail = layers.Embedding(3, 2), layers.Flatten(), layers.Dense(1, "sigmoid")
    model = keras.Sequential([keras.Input((1,), dtype="int64"), lookup, *tail])
    model.compile("sgd", "binary_crossentropy")
    with pytest.raises(dpops.InputError, match="vocabulary_size"):
        dpops.fit(model, np.resize([10, 20, 30], len(Y)), Y, charge=pay(), people=6000)
