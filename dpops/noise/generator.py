"""Random numbers from AES-256 in counter mode, under a key that the operating system supplies.

It takes no seed and keeps its key only inside the cipher. Make one for each use: a copy made by
`fork` would repeat its parent's numbers.
"""

import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

# Small enough that a chunk and its scratch arrays stay in the processor's cache.
_CHUNK_SIZE = 2**14


class Generator:
    """A cryptographically secure random number generator that cannot be seeded."""

    def __init__(self) -> None:
        self._stream = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16))).encryptor()

    def words(self, count: int) -> NDArray[np.uint64]:
        """Return uniformly random 64-bit integers."""
        return np.frombuffer(self._stream.update(bytes(8 * count)), np.uint64)

    def uniform(self, count: int) -> NDArray[np.float64]:
        """Return uniformly random floats strictly between 0 and 1."""
        return ((self.words(count) >> np.uint64(12)) + 0.5) * 2.0**-52

    def below(self, bounds: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return a random integer in [0, bound) for each bound."""
        return (self.words(len(bounds)) >> np.uint64(1)).astype(np.int64) % bounds

    def normal(self, count: int) -> NDArray[np.float32]:
        """Standard normal values, by the Box-Muller transform.

        The radius takes 63 bits, so the tails reach 9.3 standard deviations. With 32 bits they
        would stop at 6.7, and the missing mass would count against δ.
        """
        values = np.empty(count + count % 2, np.float32)
        for start in range(0, len(values), _CHUNK_SIZE):
            self._fill(values[start : start + _CHUNK_SIZE].reshape(2, -1))
        return values[:count]

    def _fill(self, values: NDArray[np.float32]) -> None:
        pairs = values.shape[1]
        radius = (self.words(pairs) >> np.uint64(1)).view(np.int64).astype(np.float32)
        radius += np.float32(0.5)
        radius *= np.float32(2.0**-63)
        np.log(radius, out=radius)
        radius *= np.float32(-2)
        np.sqrt(radius, out=radius)
        angle = self.words((pairs + 1) // 2).view(np.int32)[:pairs].astype(np.float32)
        angle *= np.float32(np.pi * 2.0**-31)
        np.cos(angle, out=values[0])
        np.sin(angle, out=values[1])
        values *= radius
