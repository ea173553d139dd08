"""Loads an exported model for scoring. It needs no project file and no ledger."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from dpops import extras
from dpops.arguments import is_address, whole_number
from dpops.data.in_memory import raw_columns
from dpops.data.synthetic_files import as_arrays
from dpops.errors import InputError
from dpops.learners.base import StoredModel
from dpops.learners.synthetic.generator import MAX_ROWS, RowGenerator
from dpops.project.card import TableCard
from dpops.stores.bucket import Bucket
from dpops.targets.artifact import NOTES, Artifact, latest_version
from dpops.targets.fetch import from_bucket


class TableModel:
    """A model that was trained from a project file. It takes the table's raw columns.

    Attributes:
        classes: The names of its classes, if it has several.
    """

    def __init__(self, stored: StoredModel) -> None:
        self._schema, self._predictor = stored.card.table_schema, stored.load()
        self.classes = tuple(self._schema.predicted.classes or ())

    def predict(self, columns: Any) -> dict[str, NDArray[Any]]:
        """Score rows. The scores are raw data about those rows, and are not private.

        Args:
            columns: A DataFrame, or a mapping from each column's name to its values.

        Returns:
            `score`, with a value for each row. A model of several classes also gives `prediction`,
            and `probabilities` with a column for each class, in the project file's order.

        Raises:
            InputError: A column is absent, or holds what is not a number or a date as it must.
        """
        raw = raw_columns(columns, self._schema)
        answers = dict(self._predictor.predict(raw, len(next(iter(raw.values())))))
        if "prediction" in answers:
            answers["prediction"] = np.array([n.decode() for n in answers["prediction"]], object)
        return answers


class SyntheticTable:
    """The generator of a synthetic table."""

    def __init__(self, stored: StoredModel) -> None:
        self._generator = cast(RowGenerator, stored.load())

    def sample(self, rows: int) -> dict[str, NDArray[Any]]:
        """Draw new rows. This is free, however many are drawn.

        Args:
            rows: How many, from 1 to 10,000,000.

        Returns:
            Each column's values, as floats, dates or text. A missing one is NaN, NaT or None.

        Raises:
            InputError: `rows` is not a whole number within its limits.
        """
        drawn = self._generator.draw(whole_number("rows", rows, 1, MAX_ROWS))
        parts = [as_arrays(self._generator.schema, part) for part in drawn]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def predict(self, columns: Any) -> dict[str, NDArray[Any]]:
        """Refuse, since a generator predicts nothing."""
        raise InputError("This is a synthetic table, which predicts nothing. Call sample(rows).")


class ArrayModel:
    """A model from `dpops.fit` or TensorFlow Privacy. It takes the arrays it was trained on."""

    def __init__(self, artifact: Artifact) -> None:
        extras.require("train")
        from dpops.learners.dp_sgd.export import SavedModelPredictor

        self._predictor = SavedModelPredictor(artifact)

    def predict(self, columns: Any) -> dict[str, NDArray[Any]]:
        """Score an array, or a list or mapping of arrays. `score` is the network's own output."""
        from dpops.learners.dp_sgd.row_by_row import FAILURES
        from dpops.learners.notes import input_names

        needed = self._predictor.input_names
        if isinstance(columns, Mapping):
            given = {name: columns[key] for key, name in input_names(columns).items()}
        elif needed == ["inputs"]:
            given = {"inputs": columns}
        else:
            given = {f"inputs_{at}": part for at, part in enumerate(columns)}
        try:
            arrays = {name: np.asarray(given[name]) for name in needed}
            (found,) = self._predictor.predict(arrays, len(arrays[needed[0]])).values()
        except (KeyError, *FAILURES):
            raise InputError(
                f"The model takes {', '.join(needed)}, shaped as they were in training."
            ) from None
        return {"score": found[:, 0] if found.shape[1:] == (1,) else found}


def load(folder: str | os.PathLike[str]) -> TableModel | SyntheticTable | ArrayModel:
    """Load a model that dpops exported. This is free, and asks no gate.

    Args:
        folder: One version's folder, or a folder of numbered versions, whose highest is taken.
            In a bucket, the version in service is taken.

    Returns:
        The model, whose `predict` scores rows, or a synthetic table, whose `sample` draws them.

    Raises:
        InputError: The folder holds no export of dpops, or an extra that it needs is not installed.
    """
    if is_address(folder):
        with tempfile.TemporaryDirectory() as copy:
            from_bucket(Bucket(os.fspath(folder))).unpack(Path(copy))
            return load(copy)
    path = latest_version(Path(folder).expanduser())
    if not (path / NOTES).is_file():
        raise InputError(f"{path} holds no model that dpops exported: it lacks {NOTES}.")
    stored = read_export(path)
    if stored is None:
        return ArrayModel(Artifact.from_folder(path))
    return TableModel(stored) if stored.card.table_schema.label else SyntheticTable(stored)


def read_export(folder: Path) -> StoredModel | None:
    """The model in a folder, if it was trained from a project file."""
    try:
        notes = json.loads((folder / NOTES).read_bytes()) if (folder / NOTES).is_file() else {}
        if "encoding" not in notes:
            return None
        stored = StoredModel(Artifact.from_folder(folder), TableCard.model_validate(notes))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{folder / NOTES} is damaged. Copy the model again.") from None
    return stored
