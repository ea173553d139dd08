"""How TFX's ExampleGen identifies its input, so that the same rows do not pay by each route.

A model's fingerprint covers either its files' names and times, or the summary of those times that
ExampleGen keeps.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor

from dpops.sources.base import Partition


def span_partitions(
    span: object, version: object, summary: Iterable[tuple[str, int]]
) -> list[Partition]:
    """Describe one span's examples by ExampleGen's summary of its files' times."""
    return [Partition(f"{span}/{version}/{name}", value) for name, value in [("", 0), *summary]]


def as_examples(files: Sequence[Partition]) -> list[Partition]:
    """Describe files as the examples that an ExampleGen with no spans makes of them."""
    # As in tfx.utils.io_utils.generate_fingerprint, which keeps whole seconds.
    seconds = [file.version // 10**9 for file in files]
    sums = {"xor_checksum": reduce(xor, seconds), "sum_checksum": sum(seconds)}
    return span_partitions(0, None, {"num_files": len(seconds), **sums}.items())
