"""Reads the clipping and noise settings from a compiled TensorFlow Privacy model."""

from dataclasses import dataclass
from typing import Any, Literal

from dpops import arguments
from dpops.errors import InputError
from dpops.integrations.tf_privacy.library import keras2, tfp

Path = Literal["optimizer", "vectorized optimizer", "model", "fast model"]
_OPTIMIZERS = "tensorflow_privacy.privacy.optimizers"


@dataclass(frozen=True)
class PrivacySettings:
    """The clipping and noise that a compiled model will actually apply.

    Attributes:
        path: Which of TensorFlow Privacy's implementations of DP-SGD the model uses.
        holder: The object that clips and adds the noise: the model or its optimizer.
    """

    path: Path
    holder: Any
    clip_norm: float
    noise_multiplier: float
    microbatches: int | None

    @classmethod
    def from_model(cls, model: Any) -> "PrivacySettings":
        """Read the settings, or raise `InputError` if dpops cannot account for them."""
        path = _path(model)
        holder = model if path.endswith("model") else model.optimizer
        if path == "optimizer":
            clip, deviation = map(float, holder._global_state)
            noise = deviation / clip if clip else 0.0
        else:
            clip, noise = holder._l2_norm_clip, holder._noise_multiplier
        microbatches = holder._num_microbatches
        if microbatches is not None:
            microbatches = arguments.whole_number("num_microbatches", microbatches, 1, 10**9)
        clip = arguments.number("l2_norm_clip", clip, 1e-6, 1e6)
        noise = arguments.number("noise_multiplier", noise, 0.002, 1e6)
        return cls(path, holder, clip, noise, microbatches)

    def widened(self, factor: float, slots: int) -> dict[str, Any]:
        """Return the attributes to set on `holder` for a batch that is padded to `slots` rows.

        Each row is its own microbatch, and the clip norm is multiplied by `factor`.
        """
        clip = factor * self.clip_norm
        if self.path == "optimizer":
            state = self.holder._dp_sum_query.make_global_state(clip, clip * self.noise_multiplier)
            return {"_global_state": state, "_num_microbatches": slots}
        return {"_l2_norm_clip": clip, "_num_microbatches": slots}


def _path(model: Any) -> Path:
    if not isinstance(model, keras2.Model) or model.optimizer is None or model.loss is None:
        raise InputError("This needs a tf.keras model, compiled with a loss and an optimizer.")
    optimizer, source = model.optimizer, type(model.optimizer).__module__
    if type(model) in (tfp.DPModel, tfp.DPSequential):
        if source.startswith(_OPTIMIZERS):
            raise InputError("A DPModel adds the noise itself. Compile it with a plain optimizer.")
        return "fast model" if model._enable_fast_peg_computation else "model"
    if type(model) not in (keras2.Sequential, keras2.src.engine.functional.Functional):
        raise InputError(
            "A subclassed model may train in any way, so its privacy cost is unknown. Use "
            "Sequential, a functional Model, DPSequential or DPModel."
        )
    if source == f"{_OPTIMIZERS}.dp_optimizer_keras_vectorized":
        return "vectorized optimizer"
    if source != f"{_OPTIMIZERS}.dp_optimizer_keras":
        raise InputError(
            f"dpops has no price for the optimizer {type(optimizer).__name__}. Use a DPKeras or "
            "VectorizedDPKeras optimizer, or a DPModel."
        )
    if type(optimizer._dp_sum_query) is not tfp.GaussianSumQuery:
        raise InputError(
            f"dpops has no price for {type(optimizer._dp_sum_query).__name__}, nor for any tree "
            "aggregation or adaptive clipping. Use a DPKeras optimizer."
        )
    if optimizer.gradient_accumulation_steps != 1:
        raise InputError(
            "Gradient accumulation adds noise to every part of a batch. Set "
            "gradient_accumulation_steps=1 and raise batch_size."
        )
    return "optimizer"
