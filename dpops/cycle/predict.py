"""Scoring a file with a deployed model. The output is raw data, outside the promise."""

from pathlib import Path
from typing import Any

from dpops.cycle.heritage import card_of
from dpops.cycle.shipping import named_model
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger import cycles
from dpops.project import lock
from dpops.project.project import Project
from dpops.release.bundle import Bundle


def predict(project: Project, file: Path, version: str | None = None) -> dict[str, list[Any]]:
    """Columns of answers, with a row for each of the file's rows, in its order."""
    with lock.open_ledger(project).read() as session:
        serving = cycles.current_deployment(session, project.name)
        model = serving.model if serving else None
        if version:
            model = named_model(session, project, version)
        if model is None or not cycles.deployment_of(session, project.name, model):
            which = f'The model "{version}" was never' if version else "No model has been"
            raise InputError(f"{which} deployed. `dpops run` trains and deploys one.")
        if model.charge.cycle is None:
            raise InputError("That model came from dpops.fit, so it takes arrays and not a file.")
        bundle, encoding = Bundle(model.digest, model.archive), card_of(model).encoding
    if not file.is_file():
        raise InputError(f"There is no file at {file}.")
    person = project.settings.data.person
    table = Table([file], project.settings.data, encoding.features, person=person)
    ids = table.array("SELECT coalesce(trimmed(id), '') AS id FROM cells")["id"]

    from dpops.training.export import Exported

    columns = {name: table.column(name) for name in encoding.features}
    answers = Exported(bundle).answer_columns(encoding, columns, len(ids))
    output: dict[str, list[Any]] = {}
    if person and table.sources[0].position(person) is not None:
        taken = person in ("score", "prediction") or person.startswith("score_")
        output[f"person_{person}" if taken else person] = ids.tolist()
    output["score"] = list(answers["score"])
    if encoding.label.classes:
        output["prediction"] = [name.decode() for name in answers["prediction"]]
        for name, scores in zip(encoding.label.classes, answers["probabilities"].T, strict=True):
            output[f"score_{name}"] = list(scores)
    return output
