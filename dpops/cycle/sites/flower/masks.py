"""The settings of Flower's secure aggregation, and two of its functions that dpops replaces."""

import hashlib
import math
from importlib import import_module
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from dpops.accounting.mechanisms.sites import MAX_SITES
from dpops.noise.skellam import LARGEST, Integers

# With these ranges and a weight of 1, Flower only shifts each integer, and no sum wraps around.
WEIGHT = 1
CLIPPING_RANGE, QUANTIZATION_RANGE = float(LARGEST), 2 * LARGEST
MODULUS_RANGE = 2 * MAX_SITES * QUANTIZATION_RANGE
# The modules that make masks: at a site, and at the coordinator.
MASKING_MODULES = (
    "flwr.client.mod.secure_aggregation.secaggplus_mod",
    "flwr.server.workflow.secure_aggregation.secaggplus_workflow",
)


def aes_masks(secret: bytes, modulus: int, shapes: list[tuple[int, ...]]) -> list[Integers]:
    """Uniform integers below a power of two, from AES-256-CTR under the whole secret."""
    key = algorithms.AES256(hashlib.sha256(secret).digest())
    stream = Cipher(key, modes.CTR(bytes(16))).encryptor()
    words = (np.frombuffer(stream.update(bytes(8 * math.prod(shape))), "<i8") for shape in shapes)
    return [own.reshape(shape) & (modulus - 1) for own, shape in zip(words, shapes, strict=True)]


def _whole_numbers(values: NDArray[np.float64]) -> Integers:
    return np.asarray(np.rint(values), np.int64)


def install() -> None:
    """Replace Flower's masks, whose seed has only 32 bits, and its rounding to 32-bit integers."""
    for module in MASKING_MODULES:
        _replace(module, "pseudo_rand_gen", aes_masks)
    _replace("flwr.common.secure_aggregation.quantization", "_stochastic_round", _whole_numbers)


def _replace(module: str, name: str, function: Any) -> None:
    if not hasattr(found := import_module(module), name):
        raise RuntimeError(f"This version of Flower has no {module}.{name}.")
    setattr(found, name, function)
