"""Checks, before any budget is spent, that a model can be trained without breaking DP."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from dpops.errors import InputError, error_listing
from dpops.learners.dp_sgd.layer_checks import layer_problems, likely_causes, named
from dpops.learners.dp_sgd.layer_rules import following_rules, layers_of, rule_for, scored
from dpops.learners.dp_sgd.precision import refuse_reduced_precision
from dpops.learners.dp_sgd.recorded_ops import OpRecorder
from dpops.learners.dp_sgd.row_by_row import FAILURES
from dpops.learners.dp_sgd.step import Batch, ModelSpec, Step
from dpops.learners.saved_model.backend import keras, tf
from dpops.targets.artifact import MAX_WEIGHTS

REFUSAL = "This model cannot be trained privately:"
_PROBE_ROWS = 8
# Operations that TensorFlow marks as stateful, but which neither store nor output data.
_HARMLESS = {
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape", "Assert"),
    *("StatefulPartitionedCall", "While", "If", "Case", "CheckNumerics", "LookupTableFindV2"),
}
_EFFECTS = {
    "Assign": "changes a variable as it runs, which keeps exact statistics. Remove that",
    "Scatter": "changes a variable as it runs, which keeps exact statistics. Remove that",
    "Random": "draws from TensorFlow's own generator. Use keras.random with a SeedGenerator",
    "": "has a side effect that lets values out as it runs. Remove that",
}


def checked_step(spec: ModelSpec, dummy: Batch, clip_norm: float) -> Step:
    """Build the training step and test it on dummy rows. The weights are left unchanged.

    Raises:
        InputError: The model cannot be trained privately. The error lists the problems found.
    """
    refuse_reduced_precision()
    problems = list(_model_problems(spec.model))
    try:
        problems += _probe_problems(spec, dummy)
        if not problems:
            try:
                return _tested(Step(spec, dummy, clip_norm))
            except FAILURES:
                # TensorFlow cannot vectorise every operation. A loop over people is as exact.
                return _tested(Step(spec, dummy, clip_norm, vectorised=False))
    except InputError as error:
        problems.append(str(error))
    except FAILURES as error:
        problems += [*likely_causes(spec.model), f"A step on dummy rows failed: {error}"]
    raise error_listing(REFUSAL, problems)


def _tested(step: Step) -> Step:
    """Return the step after running its graphs on each kind of batch that training uses.

    This includes the batches of the audit. A graph with side effects raises `InputError`.
    """
    spec = step.spec
    example_batch = step.example_batch[0] if spec.rows_per_person > 1 else step.example_batch

    def predict() -> tf.Tensor:
        inputs = (spec.expand or example_batch.packed)(*map(tf.constant, example_batch[:1].inputs))
        # Keras names a scope after the model's class, and an outermost one cannot begin with "_".
        with tf.name_scope("predict"):
            return scored(spec.model, inputs)

    predict_graph = tf.function(predict, autograph=False).get_concrete_function().graph
    spec.model._clear_losses()
    if effects := sorted({*_side_effects(step.graph), *_side_effects(predict_graph)}):
        raise InputError(" ".join(effects))
    for people in (0, 1, 2, len(step.example_batch)):
        released = step.gradient(step.example_batch[:people], 1.0, 1.0, canaries=np.arange(people))
    clip_norm = step.clip_norm
    with restored([*spec.model.variables, *spec.optimizer.variables]):
        step.update(released[: step.size])
        spec.optimizer.finalize_variable_values(step.variables)
    step.clip_norm = clip_norm
    return step


@contextmanager
def restored(variables: Sequence[keras.Variable]) -> Iterator[None]:
    """Restore the variables' values when the block ends."""
    before = [variable.numpy() for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, before, strict=True):
            variable.assign(value)


def slow_layers_warning(model: keras.Model) -> str | None:
    """Return a warning that names the trainable layers with no fast rule, if there are any.

    Their per-example gradients have to be materialised, which is slower.
    """
    slow = [
        named(layer)
        for layer in layers_of(model)
        if _has_trainable_weights(layer) and not rule_for(layer)
    ]
    note = f"No fast rule covers {', '.join(slow)}. Training is exact, but slower than it could be."
    return note if slow else None


def _has_trainable_weights(layer: keras.Layer) -> bool:
    return bool(layer.trainable) and any(
        variable.trainable for variable in layer._trainable_variables
    )


def _model_problems(model: keras.Model) -> Iterator[str]:
    yield from layer_problems(model)
    for method in ("train_step", "compute_loss"):
        if not getattr(type(model), method).__module__.startswith("keras."):
            yield f"Its own {method} would never run. Move that into the loss, or add_loss."
    if not model.trainable_variables:
        yield "It has no trainable weights."
    if model.count_params() > MAX_WEIGHTS:
        yield f"It has more than {MAX_WEIGHTS:,} weights, the most that the ledger stores."


def _probe_problems(spec: ModelSpec, dummy: Batch) -> Iterator[str]:
    """Check that each row's loss is the same in a batch, alone, and under the fast rules."""

    def losses(batch: Batch) -> NDArray[np.float32]:
        inputs = (spec.expand or batch.packed)(*map(tf.constant, batch.inputs))
        outputs = spec.model(inputs, training=False)
        return np.asarray(spec.loss(tf.constant(batch.labels), outputs))

    def differ(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
        same_shape = first.shape == second.shape
        return not (same_shape and np.allclose(first, second, rtol=1e-3, atol=1e-5, equal_nan=True))

    with restored(spec.model.variables):
        # A layer of zeros would hide whatever comes before it.
        for variable in spec.model.trainable_variables:
            if not variable.numpy().any():
                variable.assign(np.random.default_rng(0).uniform(0, 0.1, variable.shape))
        together = losses(dummy[:_PROBE_ROWS])
        alone = np.concatenate([losses(dummy[i : i + 1]) for i in range(len(together))])
        taps = OpRecorder(0, 1, tf.zeros(2, tf.int64))
        with following_rules(spec.model, taps), taps.tape:
            by_rules = losses(dummy[:_PROBE_ROWS])
    # Training would see each row alone, and so would not train the model that was meant.
    if differ(together, alone):
        yield (
            "One row's loss depends on the other rows of its batch, or is random. Remove whatever "
            "in a layer or the loss works along the first axis."
        )
    elif differ(together, by_rules):
        yield "A registered rule gives other outputs than its layer. Correct the rule."


def _side_effects(graph: tf.Graph) -> Iterator[str]:
    """Describe the graph's side effects, which would bypass both clipping and noise."""
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    for kind in sorted({node.op for node in nodes} - _HARMLESS):
        registered = graph.op_def_for_type(kind) if hasattr(tf.raw_ops, kind) else None
        if "PyFunc" in kind or (registered and registered.is_stateful):
            effect = next(text for word, text in _EFFECTS.items() if word in kind)
            yield f"A layer or the loss {effect} ({kind})."
