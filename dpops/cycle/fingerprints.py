"""Recognising a project's files in a TFX pipeline's examples, and the reverse.

A model's fingerprint covers the marks of what it read: the files' names and times, or the summary
of those times that TFX's ExampleGen keeps. The same rows must not pay once under each.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import xor
from pathlib import Path

from dpops.errors import InputError
from dpops.project.project import Project


def equivalent_fingerprints(project: Project) -> set[str]:
    """The project's fingerprint, and the one that the same rows have by the other route."""
    own, of_files = project.fingerprint(), replace(project, feed=None)
    try:
        as_examples = replace(project, feed=_AsExamples(of_files.data_files()))
    except InputError:  # A pipeline's examples need not come from `[data] path`.
        return {own}
    both = {of_files.fingerprint(), as_examples.fingerprint()}
    return both if own in both else {own}


def example_marks(
    span: object, version: object, summary: list[tuple[str, int]]
) -> list[tuple[str, int]]:
    """The marks of one span's examples, from ExampleGen's summary of its files' times."""
    return [(f"{span}/{version}/{name}", value) for name, value in [("", 0), *summary]]


@dataclass(frozen=True)
class _AsExamples:
    """Files, marked as the examples that an ExampleGen with no spans makes of them."""

    files: list[Path]

    def marks(self) -> list[tuple[str, int]]:
        # As in tfx.utils.io_utils.generate_fingerprint, which keeps whole seconds.
        seconds = [file.stat().st_mtime_ns // 10**9 for file in self.files]
        summary = [
            ("num_files", len(seconds)),
            ("xor_checksum", reduce(xor, seconds)),
            ("sum_checksum", sum(seconds)),
        ]
        return example_marks(0, None, summary)

    def read(self) -> list[Path]:
        return self.files
