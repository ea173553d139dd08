"""Scoring rows with a deployed model. The output is raw data, outside the promise."""

from typing import Any

from dpops.cycle.lookup import table_model
from dpops.data.reader import read_for_scoring
from dpops.project.project import Project
from dpops.sources.base import Delivery, Source


def predict(project: Project, source: Source, version: str | None = None) -> dict[str, list[Any]]:
    """Columns of answers, with a row for each of the source's rows, in their order."""
    stored = table_model(project, version)
    classes, delivery = stored.card.table_schema.predicted.classes, Delivery.from_source(source)
    schema, person = stored.card.table_schema, project.settings.data.person
    columns, ids, has_ids = read_for_scoring(delivery, project.settings.data, schema)
    answers = stored.load().predict(columns, len(ids))
    output: dict[str, list[Any]] = {}
    if person and has_ids:
        taken = person in ("score", "prediction") or person.startswith("score_")
        output[f"person_{person}" if taken else person] = ids
    output["score"] = list(answers["score"])
    if classes:
        output["prediction"] = [name.decode() for name in answers["prediction"]]
        for name, scores in zip(classes, answers["probabilities"].T, strict=True):
            output[f"score_{name}"] = list(scores)
    return output
