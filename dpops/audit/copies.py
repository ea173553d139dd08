"""The score of the attack that looks for people's rows among a synthetic table's."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column, Text
from dpops.data.farmhash import fingerprint64
from dpops.data.levels import Values, domain_of
from dpops.data.operations import canonical
from dpops.noise.histogram import Floats
from dpops.noise.sampler import Indices
from dpops.project.schema import Schema

# Besides the whole row, this many parts of it are looked for. Each lacks a quarter of the columns.
_PARTS = 8
COPY_SCORES = _PARTS + 2


def copy_scores(schema: Schema, synthetic: Values, people: Mapping[str, Column]) -> Indices:
    """Count the parts of each person's row that some synthetic row repeats exactly."""
    random, names = np.random.default_rng(0), list(schema.features)
    kept = np.ones((_PARTS + 1, len(names)), bool)
    for part in kept[1:]:
        part[random.permutation(len(names))[: len(names) // 4]] = False
    factors = (
        random.integers(0, 2**63, kept.shape, np.uint64) * np.uint64(2) + np.uint64(1)
    ) * kept

    def hashes(table: Mapping[str, Column | Floats]) -> NDArray[np.uint64]:
        each = (
            _hashed(schema, name, table[name]) * of[:, None]
            for name, of in zip(names, factors.T, strict=True)
        )
        return np.asarray(sum(each, np.uint64(0)))

    pairs = zip(hashes(people), hashes(synthetic), strict=True)
    return np.asarray(np.sum([np.isin(own, others) for own, others in pairs], axis=0))


def _hashed(schema: Schema, name: str, column: Column | Floats) -> NDArray[np.uint64]:
    """Equal numbers for values that would be written alike."""
    if isinstance(column, Text):
        blanks = set(map(canonical, schema.missing))
        texts = ("" if text in blanks else text for text in map(canonical, column.values))
        return np.array([fingerprint64(text.encode()) for text in texts], np.uint64).take(
            column.codes
        )
    single = column.astype(np.float32).astype(np.float64)
    units = np.nan_to_num(np.rint(single * 10.0 ** domain_of(schema, name).decimals), nan=0.5) + 0.0
    bits: NDArray[np.uint64] = units.view(np.uint64)
    return bits ^ (bits >> np.uint64(32))
