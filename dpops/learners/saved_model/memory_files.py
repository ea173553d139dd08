"""In-memory folders, through which a SavedModel is saved and loaded without using the disk.

A charge pays for one result, and a retry is free until the result is in the ledger. A model on disk
would survive if the process were killed, so each retry could leave another result for the same
charge.
"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dpops.learners.saved_model.backend import tf


@contextmanager
def memory_folder(files: Mapping[str, bytes] | None = None) -> Iterator[str]:
    """Yield the path of a new in-memory folder with these files, and remove it afterwards."""
    folder = f"ram://dpops-{secrets.token_hex(16)}"
    tf.io.gfile.makedirs(folder)
    try:
        for name, content in (files or {}).items():
            tf.io.gfile.makedirs(f"{folder}/{name}".rpartition("/")[0])
            with tf.io.gfile.GFile(f"{folder}/{name}", "wb") as file:
                file.write(content)
        yield folder
    finally:
        tf.io.gfile.rmtree(folder)


def files_in(folder: str) -> dict[str, bytes]:
    """The content of every file in the folder, by its relative path."""
    files = {}
    for parent, _, names in tf.io.gfile.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            with tf.io.gfile.GFile(path, "rb") as file:
                files[path.removeprefix(f"{folder}/")] = file.read()
    return files
