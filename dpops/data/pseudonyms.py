"""Keyed hashes of people's ids: the only form in which the ledger remembers anyone."""

import hashlib
import hmac
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pseudonyms = NDArray[np.bytes_]
_BYTES = 16


def of_ids(ids: Iterable[Any], key: bytes, context: str) -> Pseudonyms:
    """`ids` are canonical and in lower case. Another context gives unrelated pseudonyms."""
    own = hmac.digest(key, context.encode(), "sha256")
    digests = (hashlib.blake2s(one.encode(), key=own, digest_size=_BYTES).digest() for one in ids)
    return np.fromiter(digests, f"S{_BYTES}")


def packed(people: Pseudonyms) -> bytes:
    """Sorted, so that nothing of the files' order is kept."""
    return np.unique(people).tobytes()


def padded(people: Pseudonyms, size: int) -> bytes:
    """Packed with random fillers up to this many. Without the key, they look like people."""
    fillers = np.frombuffer(os.urandom(_BYTES * max(0, size - len(people))), f"S{_BYTES}")
    return packed(np.concatenate([people, fillers]))


def among(people: Pseudonyms, lists: Iterable[bytes]) -> NDArray[np.bool_]:
    """Which of the people are in any of these packed lists."""
    found = np.zeros(len(people), bool)
    for listed in filter(None, lists):
        known = np.frombuffer(listed, f"S{_BYTES}")
        found |= known[np.searchsorted(known, people).clip(max=len(known) - 1)] == people
    return found
