"""A project's whole pipeline."""

import glob
import os
from pathlib import Path

from tfx import v1 as tfx

from dpops.arguments import is_address, local_path
from dpops.errors import InputError
from dpops.project.project import Project
from dpops.sources.files import project_files
from dpops_tfx.components import (
    BudgetCharge,
    DpTrainer,
    GatedPusher,
    PrivacyAudit,
    PrivacyGate,
    ProjectFile,
)

# Beam's default runner downloads a program and hands it the rows. This one stays in the process.
IN_PROCESS = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def create_pipeline(
    project: ProjectFile = "dpops.toml",
    *,
    root: str | os.PathLike[str] | None = None,
    again: bool = False,
    override_probe: bool = False,
) -> tfx.dsl.Pipeline:
    """CsvExampleGen on `[data] path`, and then dpops's five components.

    `root` holds the artifacts and ML Metadata; it is `.dpops/tfx` beside the project file unless
    given. ExampleGen copies the rows there, so guard it as you do the data.
    """
    root = root and local_path(root, "The pipeline's root")
    loaded = Project.load(local_path(project, "The project file"))
    data, file = loaded.settings.data, loaded.file
    if not data.path or is_address(data.path):
        raise InputError(
            "This pipeline reads local files only, since ExampleGen would copy the rows to disk.\n"
            "  Run the cycle with `dpops run` or in Airflow. Nothing was read or spent."
        )
    if not data.path.lower().endswith(".csv") or "**" in data.path or data.encoding != "utf-8":
        raise InputError(
            "CsvExampleGen reads only UTF-8 files that end in .csv, by a pattern without **.\n"
            "  Change [data], or join dpops's components to another ExampleGen."
        )
    matches = glob.glob(os.path.expanduser(data.path), root_dir=file.parent)
    if not data.person and matches and len(matches) > len(project_files(loaded)):
        raise InputError(
            "[data] path matches one file under two names, and CsvExampleGen would read its "
            "people twice.\n  Remove the link, or narrow the pattern."
        )
    folder = Path(root).absolute() if root else loaded.place(".dpops/tfx")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")

    pattern = tfx.proto.Input.Split(name="all", pattern=os.path.expanduser(data.path))
    example_gen = tfx.components.CsvExampleGen(
        input_base=str(file.parent), input_config=tfx.proto.Input(splits=[pattern])
    )
    examples = example_gen.outputs["examples"]
    charge = BudgetCharge(file, examples=examples, again=again, override_probe=override_probe)
    trainer = DpTrainer(file, examples=examples, charge=charge.outputs["charge"])
    model = trainer.outputs["model"]
    audit = PrivacyAudit(file, examples=examples, model=model)
    gate = PrivacyGate(file, model=model, audit=audit.outputs["audit"])
    pusher = GatedPusher(file, model=model, model_blessing=gate.outputs["blessing"])
    return tfx.dsl.Pipeline(
        pipeline_name=loaded.name,
        pipeline_root=str(folder),
        components=[example_gen, charge, trainer, audit, gate, pusher],
        # So that ExampleGen does not copy the same rows in every run.
        enable_cache=True,
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(folder / "metadata.db")
        ),
        beam_pipeline_args=[f"--runner={IN_PROCESS}"],
    )
