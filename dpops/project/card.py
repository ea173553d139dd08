"""A model's card: how it reads columns, so that it never depends on today's project file."""

from pydantic import BaseModel, Field

from dpops.ledger.stored_results import Estimate
from dpops.project.schema import Schema


class Card(BaseModel, frozen=True, populate_by_name=True):
    table_schema: Schema = Field(validation_alias="encoding", serialization_alias="encoding")
    # Equal for two models exactly when one's weights can start the other.
    architecture: str
    people: Estimate | None = None
    warm_start: str | None = None
    # Marks of the files that it was trained on.
    files: tuple[str, ...] = ()
    # Digests of the arrays that its training changed, by which a later run knows its start.
    weights: tuple[str, ...] = ()
