"""Reads a delivery. Rows that a charge pays for must be read through `read_people`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dpops.data.checks import check_contents, check_form
from dpops.data.content_hash import content_hash
from dpops.data.person_filter import PersonFilter
from dpops.data.population import Population, split
from dpops.data.table import Column, Table
from dpops.project.schema import Columns, Feature
from dpops.project.settings import Data
from dpops.sources.base import Delivery


def read_people(
    delivery: Delivery,
    data: Data,
    columns: Columns,
    allowed: PersonFilter,
    *,
    may_have_drifted: bool = False,
    content_key: bytes | None = None,
    other_features: Mapping[str, Feature] | None = None,
) -> Population:
    """Parse and check the rows, drop those that may not be read, and split the rest into blocks.

    Ids are normalised and opt-outs applied whether or not there is a label.
    """
    table = checked_table(
        delivery, data, columns, may_have_drifted=may_have_drifted, other_features=other_features
    )
    contents = content_hash(table, content_key) if content_key else None
    newcomers = allowed.apply(table)
    people = split(table, allowed.salt, allowed.holdout_share)
    return replace(people, newcomers=newcomers, contents=contents)


def checked_table(
    delivery: Delivery,
    data: Data,
    columns: Columns,
    *,
    may_have_drifted: bool = False,
    other_features: Mapping[str, Feature] | None = None,
) -> Table:
    """Parse everyone's rows and run the free checks. No figure may be computed from the result.

    Data that `may_have_drifted` is not expected to hold the declared values and ranges, nor any
    label.
    """
    parts = delivery.source.read(delivery.partitions)
    table = Table(
        parts,
        data,
        columns.features,
        columns.label,
        data.person,
        unlabelled=may_have_drifted,
        other_features=other_features,
    )
    (check_form if may_have_drifted else check_contents)(table)
    return table


def read_for_scoring(
    file: Path, data: Data, features: Mapping[str, Feature]
) -> tuple[dict[str, Column], list[str], bool]:
    """Read a whole file for prediction, which the privacy guarantee does not cover.

    Returns:
        The feature columns, each row's id, and whether the file has an id column.
    """
    table = Table([file], data, features, person=data.person, raw_ids=True)
    ids = table.array("SELECT coalesce(trimmed(id), '') AS id FROM cells")["id"].tolist()
    has_ids = bool(data.person and table.layouts[0].position(data.person) is not None)
    return {name: table.column(name) for name in features}, ids, has_ids
