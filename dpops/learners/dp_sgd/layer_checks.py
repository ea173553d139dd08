"""Finds layers that cannot be trained privately, from their types and options alone."""

from collections.abc import Iterator

from dpops.learners.dp_sgd.layer_rules import layers_of
from dpops.learners.saved_model.backend import keras

_layers = keras.layers
LOOKUPS = (_layers.IntegerLookup, _layers.StringLookup)
_OTHER_BACKEND = "wraps another framework's model, which dpops cannot trace. Use Keras layers."
_BLENDS = "blends the rows of a batch, and each person is trained on alone. Remove it."
_REFUSED_KINDS = {
    _layers.MixUp: _BLENDS,
    _layers.CutMix: _BLENDS,
    _layers.SpectralNormalization: (
        "rewrites its kernel each time that it runs, which would be once for each person. "
        "Use a kernel_constraint."
    ),
    _layers.TorchModuleWrapper: _OTHER_BACKEND,
    _layers.JaxLayer: _OTHER_BACKEND,
}


def named(layer: keras.Layer) -> str:
    """Return the layer's type and name, for a message."""
    return f'{type(layer).__name__} "{layer.name}"'


def layer_problems(model: keras.Model) -> Iterator[str]:
    """A sentence for each layer that cannot be trained privately, with the cause and a remedy."""
    layers = layers_of(model)
    inner = [part._lookup_layer for part in layers if isinstance(part, _layers.TextVectorization)]
    for layer in layers:
        if layer not in inner and (problem := _problem(layer) or _statistics_problem(layer)):
            yield f"{named(layer)} {problem}"


def _problem(layer: keras.Layer) -> str | None:
    if layer.compute_dtype in ("float16", "bfloat16", "float64") or layer.quantization_mode:
        return (
            f"computes in {layer.dtype_policy.name}, which dpops cannot clip exactly. Use float32."
        )
    if isinstance(layer, _layers.RNN) and layer.stateful:
        return "carries its state from one person's row to the next. Remove stateful=True."
    if isinstance(layer, LOOKUPS) and not (layer.num_oov_indices or layer.invert):
        return (
            "fails on a value outside its vocabulary, which would abort a charged run. "
            "Set num_oov_indices to 1 or more."
        )
    return next((text for kind, text in _REFUSED_KINDS.items() if isinstance(layer, kind)), None)


def _statistics_problem(layer: keras.Layer) -> str | None:
    """Describe how the layer may hold exact statistics of the data, if it can.

    A built-in layer that was given its vocabulary or statistics as an argument refuses `adapt`, so
    it holds none.
    """
    adapted = "may hold exact statistics from adapt()."
    if isinstance(layer, _layers.BatchNormalization) and layer.trainable:
        return (
            "mixes rows and keeps exact statistics. Use GroupNormalization or LayerNormalization, "
            "or freeze it with trainable=False."
        )
    if isinstance(layer, _layers.Normalization):
        given = layer.input_mean is not None
        return None if given else f"{adapted} Give it a public mean and variance."
    if type(layer) in (*LOOKUPS, _layers.TextVectorization):
        given = layer._has_input_vocabulary
        return None if given else f"{adapted} Make it with a public vocabulary=."
    if type(layer) is _layers.Discretization:
        given = layer.num_bins is None
        return None if given else f"{adapted} Make it with public bin_boundaries=."
    if hasattr(layer, "adapt"):
        return f"{adapted} Prepare the inputs from public values."
    return None


def likely_causes(model: keras.Model) -> list[str]:
    """Describe built-in layers that may explain why a model failed on dummy rows.

    They are not refused outright, because some models work with them.
    """
    cause = (
        "crops only in training, so later layers get whole images when the model is scored. "
        "Follow it with Resizing to the same size."
    )
    return [f"{named(one)} {cause}" for one in layers_of(model) if type(one) is _layers.RandomCrop]
