"""Examples artifacts as a cycle's rows: every split of them, as text, in memory only."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from tfx.components.util import examples_utils
from tfx.dsl.io import fileio
from tfx.proto import example_gen_pb2
from tfx.types import Artifact, artifact_utils
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from dpops.errors import InputError
from dpops.learners.saved_model.backend import tf
from dpops.project.project import Project
from dpops.project.section import casefolded
from dpops.sources.base import Frame, Partition
from dpops.sources.example_gen import span_partitions
from dpops_tfx import guessed_types

_BATCH = 8192
# ExampleGen's fingerprint also has total_bytes. That is an exact figure, and so is a hash of it.
_TIMES = re.compile(r"(num_files|xor_checksum|sum_checksum):(\d+)")


@dataclass(frozen=True)
class ExamplesSource:
    """A `Source` of the rows in Examples artifacts."""

    separable: ClassVar[bool] = False
    versioned: ClassVar[bool] = True
    project: Project
    artifacts: Sequence[Artifact]

    def partitions(self) -> list[Partition]:
        if not self.artifacts:
            raise InputError("The examples channel holds no artifact.")
        # An artifact's id and place are left out: with caching off, both are new in every run.
        return [part for artifact in self.artifacts for part in _partitions(artifact)]

    def read(self, partitions: Sequence[Partition], columns: Collection[str] | None) -> list[Frame]:
        if self.project.settings.data.decimal != ".":
            raise InputError('Examples hold numbers with points. Remove [data] decimal = ",".')
        return [Frame(artifact.uri, self._table(artifact)) for artifact in self.artifacts]

    def _table(self, artifact: Artifact) -> pa.Table:
        if Path(artifact.uri).parent.name == "transformed_examples":
            raise InputError(
                "These examples come from Transform, whose analyzers put exact figures of all "
                "rows into each.\n  Give dpops the ExampleGen's own examples."
            )
        settings = self.project.settings
        inputs = settings.columns.inputs(settings.data.where)
        names = [*settings.roles, *inputs]
        wanted = {casefolded(name): name for name in names}
        parts, kinds = [], set()
        for batch in _batches(artifact):
            if not settings.data.multiline:
                _refuse_swallowed_rows(batch)
            columns: dict[str, pa.Array] = {}
            for name, lists in zip(batch.schema.names, batch.columns, strict=True):
                # CsvExampleGen leaves a file's byte order mark in its first column's name.
                if column := wanted.get(casefolded(name.removeprefix("\ufeff"))):
                    if column in columns:
                        raise InputError(f'The examples have two features named "{column}".')
                    cells = _cells(column, lists)
                    kinds.add((column, cells.type))
                    columns[column] = _text(column, cells)
            parts.append(pa.table(columns))
        if not parts:
            raise InputError(f"{artifact.uri} holds no examples.")
        guessed_types.refuse_changed(self.project, kinds)
        return pa.concat_tables(parts, promote_options="default")


def _partitions(artifact: Artifact) -> list[Partition]:
    if not artifact.has_custom_property("span"):
        return [Partition(file, fileio.stat(file).mtime_nsec) for file in _files(artifact)]
    span, version = (artifact.get_custom_property(name) for name in ("span", "version"))
    times = _TIMES.findall(artifact.get_string_custom_property("input_fingerprint"))
    return span_partitions(span, version, [(name, int(value)) for name, value in times])


def _files(artifact: Artifact) -> list[str]:
    # ExampleGen splits by row, which puts one person on both sides. The budget splits again.
    return [
        file
        for split in artifact_utils.decode_split_names(artifact.split_names)
        for file in sorted(fileio.glob(f"{artifact_utils.get_split_uri([artifact], split)}/*"))
    ]


def _batches(artifact: Artifact) -> list[pa.RecordBatch]:
    unreadable = InputError(
        f"{artifact.uri} cannot be read as gzipped TFRecords of tf.Example, with one type for "
        "each feature."
    )
    if examples_utils.get_payload_format(artifact) != example_gen_pb2.FORMAT_TF_EXAMPLE:
        raise unreadable
    records = tf.data.TFRecordDataset(tf.constant(_files(artifact), tf.string), "GZIP")
    try:
        return [
            ExamplesToRecordBatchDecoder().DecodeBatch(batch.tolist())
            for batch in records.batch(_BATCH).as_numpy_iterator()
        ]
    except (RuntimeError, tf.errors.OpError):
        raise unreadable from None


def _cells(column: str, lists: pa.Array) -> pa.Array:
    """One value for each example, and null where it has none."""
    if pa.types.is_null(lists.type):
        return lists
    lengths = pc.list_value_length(lists)
    if pc.any(pc.greater(lengths, 1)).as_py():
        raise InputError(f'The feature "{column}" has several values in one example.')
    return pc.list_element(pc.if_else(pc.equal(lengths, 1), lists, None), 0)


def _text(column: str, cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise InputError(f'The feature "{column}" is not UTF-8 text.') from None


def _refuse_swallowed_rows(batch: pa.RecordBatch) -> None:
    for name, lists in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_null(lists.type) or lists.type.value_type != pa.large_binary():
            continue
        cells = lists.flatten()
        spanning = cells.filter(pc.match_substring(cells, "\n"))
        if pc.any(
            pc.greater_equal(pc.count_substring(spanning, ","), batch.num_columns - 1)
        ).as_py():
            raise InputError(
                f'The feature "{name}" has a value that spans lines and holds a whole row\'s '
                "commas.\n  A stray quote may have swallowed other rows. If the value is meant "
                "so, set [data] multiline = true."
            )
