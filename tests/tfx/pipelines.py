"""Running pipelines, and reading what they left in ML Metadata."""

from tfx import v1 as tfx
from tfx.orchestration.metadata import Metadata

import dpops_tfx
from dpops_tfx.pipeline import IN_PROCESS


def run(pipeline, runner=tfx.orchestration.LocalDagRunner):
    """The properties of the newest artifact of each type."""
    runner().run(pipeline)
    with Metadata(pipeline.metadata_connection_config) as metadata:
        kinds = {kind.id: kind.name for kind in metadata.store.get_artifact_types()}
        artifacts = sorted(metadata.store.get_artifacts(), key=lambda one: one.id)
    return {kinds[one.type_id]: {"uri": one.uri, **properties(one)} for one in artifacts}


def properties(node):
    found = {**node.properties, **node.custom_properties}
    return {name: getattr(value, value.WhichOneof("value")) for name, value in found.items()}


def example_gen(clinic, pattern="visits/*.csv"):
    config = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern=pattern)])
    return tfx.components.CsvExampleGen(input_base=str(clinic.folder), input_config=config)


def up_to_the_gate(clinic, examples):
    charge = dpops_tfx.BudgetCharge(clinic.file, examples=examples)
    trainer = dpops_tfx.DpTrainer(clinic.file, examples=examples, charge=charge.outputs["charge"])
    model = trainer.outputs["model"]
    audit = dpops_tfx.PrivacyAudit(clinic.file, examples=examples, model=model)
    gate = dpops_tfx.PrivacyGate(clinic.file, model=model, audit=audit.outputs["audit"])
    ends = {"model": model, "model_blessing": gate.outputs["blessing"]}
    return [charge, trainer, audit, gate], ends


def stock_pusher(folder, **inputs):
    place = tfx.proto.PushDestination.Filesystem(base_directory=str(folder))
    return tfx.components.Pusher(
        push_destination=tfx.proto.PushDestination(filesystem=place), **inputs
    )


def pipeline_of(clinic, components, cache=False):
    return tfx.dsl.Pipeline(
        "own",
        str(clinic.folder / "root"),
        tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(clinic.folder / "metadata.db")
        ),
        components,
        enable_cache=cache,
        beam_pipeline_args=[f"--runner={IN_PROCESS}"],
    )
