"""What each component does: it calls a stage, and writes the result to its artifact."""

import logging
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfx.dsl.components.base import base_driver
from tfx.dsl.components.base.base_executor import BaseExecutor
from tfx.orchestration.portable.base_driver import BaseDriver
from tfx.proto.orchestration.driver_output_pb2 import DriverOutput
from tfx.types import Artifact
from tfx.utils import path_utils

from dpops.arguments import local_path
from dpops.cycle.context import Stage, StageContext
from dpops.cycle.lookup import paid_cycle, trained_model
from dpops.cycle.result import CycleResult
from dpops.cycle.runner import run_stage
from dpops.errors import InputError
from dpops.ledger import models
from dpops.operations.run_cycle import current_user
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets.artifact import Artifact as StoredArtifact
from dpops.targets.artifact import folder_digest
from dpops_tfx.artifacts import describe, described
from dpops_tfx.examples import ExamplesSource

Artifacts = dict[str, list[Artifact]]
_log = logging.getLogger("dpops_tfx")


class Uncached(base_driver.BaseDriver, BaseDriver):
    """TFX's cache cannot see the ledger, and has no switch for one component.

    A property that is new each time is part of the cache's key, so the cache never answers.
    TFX builds a component only with the first base class, and runs it only with the second.
    """

    def run(self, execution_info: Any) -> DriverOutput:
        output = DriverOutput()
        output.exec_properties["attempt"].string_value = uuid.uuid4().hex
        return output


class _Stage(BaseExecutor):
    def Do(self, inputs: Artifacts, outputs: Artifacts, properties: dict[str, Any]) -> None:
        project, self.properties = Project.load(properties["project"]), properties
        ((output,),) = outputs.values()
        local_path(output.uri, "The pipeline's root")
        result = self.perform(project, inputs, output)
        describe(output, project, result)
        for line in (*result.reasons, *result.notes):
            _log.warning("%s: %s", result.outcome, line)

    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        raise NotImplementedError


class Charge(_Stage):
    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        if project.settings.sites:
            raise InputError("TFX reads the rows itself, so it cannot train across [sites].")
        model = project.settings.model
        if model.kind in ("boosted", "pate") and not model.saved_model:
            raise InputError(
                "TFX hands on a SavedModel. Set [model] saved_model = true. Nothing was spent."
            )
        options = {name: bool(self.properties.get(name)) for name in ("again", "override_probe")}
        result = _run("charge", project, None, inputs, **options)
        output.set_int_custom_property("override_probe", int(options["override_probe"]))
        return replace(result, cycle=None) if result.outcome == "blocked" else result


class Train(_Stage):
    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        if not (charge := described(inputs["charge"][0])).cycle:
            return charge
        override = bool(inputs["charge"][0].get_int_custom_property("override_probe"))
        output.set_int_custom_property("override_probe", int(override))
        result = _run("train", project, charge.cycle, inputs, override_probe=override)
        if result.outcome == "blocked":
            return replace(result, cycle=None)
        _unpack(project, result, _saved_model(output))
        return result


class Measure(_Stage):
    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        if not (trained := described(inputs["model"][0])).cycle:
            return trained
        override = bool(inputs["model"][0].get_int_custom_property("override_probe"))
        result = _run("measure", project, trained.cycle, inputs, override_probe=override)
        if result.outcome == "blocked":
            return replace(result, cycle=None)
        with lock.open_ledger(project).read() as session:
            model = trained_model(session, paid_cycle(session, project, result.cycle))
            measurement = models.latest_measurement(model)
        assert measurement
        Path(output.uri, "measurement.json").write_text(measurement.model_dump_json(indent=2))
        return result


class Gate(_Stage):
    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        result = _verdict(project, inputs["model"][0])
        if result.outcome == "passed" and self.properties["publish"]:
            result = _run("deploy", project, result.cycle, {})
        blessed = result.outcome in ("passed", "deployed")
        output.set_int_custom_property("blessed", int(blessed))
        output.set_string_custom_property("verdict", "pass" if blessed else result.outcome)
        # As Evaluator writes them; the resolver of the latest blessed model reads the id.
        output.set_int_custom_property("current_model_id", inputs["model"][0].id)
        output.set_string_custom_property("current_model", inputs["model"][0].uri)
        Path(output.uri, "BLESSED" if blessed else "NOT_BLESSED").touch()
        return result


class Push(_Stage):
    def perform(self, project: Project, inputs: Artifacts, output: Artifact) -> CycleResult:
        output.set_int_custom_property("pushed", 0)
        (model,), (blessing,) = inputs["model"], inputs["model_blessing"]
        if not blessing.get_int_custom_property("blessed"):
            reasons = ("The model is not blessed.",)
            ours = blessing.has_custom_property("outcome")
            return described(blessing) if ours else CycleResult("blocked", None, reasons)
        if (verdict := _verdict(project, model)).outcome != "passed":
            return verdict
        result = _run("deploy", project, verdict.cycle, {})
        if result.outcome != "deployed":
            return result
        assert result.model
        assert verdict.model
        if result.model.version == verdict.model.version:
            return replace(result, outcome="unchanged")
        _unpack(project, result, Path(output.uri))
        output.set_int_custom_property("pushed", 1)
        output.set_string_custom_property("pushed_destination", result.model.path)
        output.set_string_custom_property("pushed_version", str(result.model.version))
        return result


def _run(
    stage: Stage,
    project: Project,
    key: str | None,
    inputs: Artifacts,
    *,
    again: bool = False,
    override_probe: bool = False,
) -> CycleResult:
    source = ExamplesSource(project, inputs["examples"]) if "examples" in inputs else None
    context = StageContext(project, key, again, current_user(), replays=True, custom_source=source)
    return run_stage(stage, replace(context, override_probe=override_probe))


def _verdict(project: Project, artifact: Artifact) -> CycleResult:
    """The gate's answer as of now, for the very files that the artifact holds."""
    if not artifact.has_custom_property("outcome"):
        return CycleResult(
            "blocked", None, ("No charge paid for this model: DpTrainer did not make it.",)
        )
    if not (trained := described(artifact)).cycle:
        return trained
    result = _run("gate", project, trained.cycle, {})
    assert result.model
    if folder_digest(_saved_model(artifact)) != result.model.digest:
        reason = f"The files in {artifact.uri} are not the model that was paid for."
        return replace(result, outcome="blocked", reasons=(reason,))
    return result


def _saved_model(artifact: Artifact) -> Path:
    return Path(path_utils.serving_model_dir(artifact.uri))


def _unpack(project: Project, result: CycleResult, folder: Path) -> None:
    with lock.open_ledger(project).read() as session:
        model = trained_model(session, paid_cycle(session, project, result.cycle))
        StoredArtifact.from_row(model).unpack(folder)
