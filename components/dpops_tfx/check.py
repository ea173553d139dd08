"""Finding what, in a user's pipeline, lets figures out of the data that no charge pays for."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfx import v1 as tfx
from tfx.components import FileBasedExampleGen, Pusher, SchemaGen
from tfx.utils import proto_utils

from dpops.arguments import is_address, local_path
from dpops.errors import error_listing
from dpops.project.project import Project
from dpops_tfx.components import Component, DpTrainer, PrivacyGate

# By what a component gives, so that subclasses and a team's own components are found too.
_LEAKS = {
    "TransformGraph": "its analyzers keep exact figures, such as means and vocabularies",
    "ExampleStatistics": "it writes exact counts, ranges and frequent values",
    "ExampleAnomalies": "it reports values and counts from the data",
    "ModelEvaluation": "it writes exact metrics",
    "HyperParameters": "it chooses settings by exact metrics",
    "InferenceResult": "it writes a prediction for each row",
    "Model": "it gives a model that no charge paid for",
}


def check_pipeline(pipeline: tfx.dsl.Pipeline) -> list[str]:
    """A sentence for each component that lets exact figures out of the data.

    Raises InputError if one of them feeds dpops's components, if a stock Pusher could serve
    dpops's model without the gate, or if the root is an address, to which dpops cannot write.
    """
    nodes = {node.id: node for node in pipeline.components}
    ours = [node for node in nodes.values() if isinstance(node, Component)]
    # A root that is a placeholder is known only at run time, and the components check it then.
    if ours and isinstance(root := pipeline.pipeline_info.pipeline_root, str):
        local_path(root, "The pipeline's root")
    feeding = {name for node in ours for name in _ancestors(node, nodes)}
    leaks = {name: leak for name, node in nodes.items() if (leak := _leak(node))}
    problems = [f"{name} feeds the model, and {leaks[name]}." for name in leaks if name in feeding]
    for node in nodes.values():
        if isinstance(node, Pusher):
            problems += _pusher_problems(node, nodes)
    if problems:
        raise error_listing("This pipeline would break the budget's promise:", problems)
    for name, node in nodes.items():
        if isinstance(node, FileBasedExampleGen):
            leaks[name] = "it copies the rows, and puts the files' number and size in ML Metadata"
    return [f"{name} is outside the budget: {leak}." for name, leak in leaks.items()]


def _gives(node: Any) -> set[str]:
    return {channel.type_name for channel in node.outputs.values()}


def _leak(node: Any) -> str | None:
    if isinstance(node, Component | tfx.dsl.Resolver):
        return None
    if isinstance(node, SchemaGen):
        return "it infers values and domains from the data"
    return next((leak for kind, leak in _LEAKS.items() if kind in _gives(node)), None)


def _producers(channel: Any, nodes: dict[str, Any]) -> set[str]:
    # A channel that names no producer, as a resolver's may, takes any artifact of its type.
    named: set[str] = channel.get_data_dependent_node_ids() & nodes.keys()
    return named or {name for name, node in nodes.items() if channel.type_name in _gives(node)}


def _ancestors(node: Any, nodes: dict[str, Any]) -> set[str]:
    found: set[str] = set()
    waiting = [node]
    while waiting:
        for channel in waiting.pop().inputs.values():
            new = _producers(channel, nodes) - found
            found |= new
            waiting += [nodes[name] for name in new]
    return found


def _pusher_problems(pusher: Any, nodes: dict[str, Any]) -> Iterator[str]:
    trainers = [nodes[n] for n in _ancestors(pusher, nodes) if isinstance(nodes[n], DpTrainer)]
    if not trainers:
        return
    blessing, model = (pusher.inputs.get(name) for name in ("model_blessing", "model"))
    gates = [nodes[name] for name in _producers(blessing, nodes)] if blessing is not None else []
    if not gates or not all(
        isinstance(gate, PrivacyGate) and (model is None or gate.inputs["model"] is model)
        for gate in gates
    ):
        yield f"{pusher.id} needs the blessing that PrivacyGate gives for the same model."
    destination = tfx.proto.PushDestination()
    given = pusher.exec_properties.get("push_destination")
    if isinstance(given, str):
        proto_utils.json_to_proto(given, destination)
    given_folder = destination.filesystem.base_directory
    for trainer in trainers:
        project = Project.load(trainer.exec_properties["project"])
        if is_address(path := project.settings.deploy.path):
            same = given_folder.rstrip("/") == f"{path.rstrip('/')}/{project.name}"
        else:
            same = Path(given_folder).resolve() == project.serving.resolve()
        if same:
            yield (
                f"{pusher.id} pushes to the folder of [deploy] path, where dpops numbers the "
                "versions. Give it another."
            )
