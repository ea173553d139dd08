"""Scoring a file with a deployed model. The output is raw data, outside the promise."""

from pathlib import Path
from typing import Any

from dpops.cycle.lookup import named_model
from dpops.data.reader import read_for_scoring
from dpops.errors import InputError
from dpops.learners.base import StoredModel
from dpops.ledger import cycles
from dpops.project import lock
from dpops.project.project import Project


def predict(project: Project, file: Path, version: str | None = None) -> dict[str, list[Any]]:
    """Columns of answers, with a row for each of the file's rows, in its order."""
    with lock.open_ledger(project).read() as session:
        serving = cycles.current_deployment(session, project.name)
        model = serving.model if serving else None
        if version:
            model = named_model(session, project, version)
        if model is None or not cycles.find_deployment(session, project.name, model):
            which = f'The model "{version}" was never' if version else "No model has been"
            raise InputError(f"{which} deployed. `dpops run` trains and deploys one.")
        if model.charge.cycle is None:
            raise InputError("That model came from dpops.fit, so it takes arrays and not a file.")
        stored = StoredModel.from_row(model)
    if not file.is_file():
        raise InputError(f"There is no file at {file}.")
    schema, person = stored.card.table_schema, project.settings.data.person
    columns, ids, has_ids = read_for_scoring(file, project.settings.data, schema.features)
    answers = stored.load().predict(columns, len(ids))
    output: dict[str, list[Any]] = {}
    if person and has_ids:
        taken = person in ("score", "prediction") or person.startswith("score_")
        output[f"person_{person}" if taken else person] = ids
    output["score"] = list(answers["score"])
    if schema.label.classes:
        output["prediction"] = [name.decode() for name in answers["prediction"]]
        for name, scores in zip(schema.label.classes, answers["probabilities"].T, strict=True):
            output[f"score_{name}"] = list(scores)
    return output
