"""Scoring a file with a deployed model. The output is raw data, outside the promise."""

from pathlib import Path
from typing import Any

from dpops.cycle.shipping import named_model
from dpops.cycle.warm_start import load_card
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger import cycles
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets.artifact import Artifact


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
        artifact, schema = Artifact(model.digest, model.archive), load_card(model).table_schema
    if not file.is_file():
        raise InputError(f"There is no file at {file}.")
    person = project.settings.data.person
    table = Table([file], project.settings.data, schema.features, person=person)
    ids = table.array("SELECT coalesce(trimmed(id), '') AS id FROM cells")["id"]

    from dpops.learners.dp_sgd.export import SavedModelPredictor

    columns = {name: table.column(name) for name in schema.features}
    answers = SavedModelPredictor(artifact).answer_columns(schema, columns, len(ids))
    output: dict[str, list[Any]] = {}
    if person and table.layouts[0].position(person) is not None:
        taken = person in ("score", "prediction") or person.startswith("score_")
        output[f"person_{person}" if taken else person] = ids.tolist()
    output["score"] = list(answers["score"])
    if schema.label.classes:
        output["prediction"] = [name.decode() for name in answers["prediction"]]
        for name, scores in zip(schema.label.classes, answers["probabilities"].T, strict=True):
            output[f"score_{name}"] = list(scores)
    return output
