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
from dpops.cycle.fingerprints import equivalent_fingerprints
from dpops.cycle.lookup import paid_cycle, summary, trained_model
from dpops.cycle.result import CycleResult
from dpops.cycle.runner import run_stage
from dpops.gate.publish import superseded
from dpops.ledger import cycles, models
from dpops.operations.run_cycle import current_user
from dpops.project import lock
from dpops.project.project import Project
from dpops.targets.artifact import Artifact as StoredArtifact
from dpops.targets.artifact import folder_digest
from dpops_tfx.artifacts import describe, described
from dpops_tfx.examples import ExamplesFeed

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
        project = Project.load(properties["project"])
        if "examples" in inputs:
            project = replace(project, feed=ExamplesFeed(project, inputs["examples"]))
        ((output,),) = outputs.values()
        local_path(output.uri, "The pipeline's root")
        result = self.perform(project, inputs, output, properties)
        describe(output, project, result)
        for line in (*result.reasons, *result.notes):
            _log.warning("%s: %s", result.outcome, line)

    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        raise NotImplementedError


class Charge(_Stage):
    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        again = bool(properties["again"])
        if not again and (paid := _paid_already(project)):
            return paid
        result = run_stage("charge", project, again=again, started_by=current_user())
        return replace(result, cycle=None) if result.outcome == "blocked" else result


class Train(_Stage):
    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        if not (charge := described(inputs["charge"][0])).cycle:
            return charge
        result = run_stage("train", project, charge.cycle)
        _unpack(project, result, _saved_model(output))
        return result


class Measure(_Stage):
    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        if not (trained := described(inputs["model"][0])).cycle:
            return trained
        result = run_stage("measure", project, trained.cycle)
        with lock.open_ledger(project).read() as session:
            model = trained_model(session, paid_cycle(session, project, result.cycle))
            measurement = models.latest_measurement(model)
        assert measurement
        Path(output.uri, "measurement.json").write_text(measurement.model_dump_json(indent=2))
        return result


class Gate(_Stage):
    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        result = _verdict(project, inputs["model"][0])
        if result.outcome == "passed" and properties["publish"]:
            result = run_stage("deploy", project, result.cycle)
        blessed = result.outcome in ("passed", "deployed")
        output.set_int_custom_property("blessed", int(blessed))
        output.set_string_custom_property("verdict", "pass" if blessed else result.outcome)
        # As Evaluator writes them; the resolver of the latest blessed model reads the id.
        output.set_int_custom_property("current_model_id", inputs["model"][0].id)
        output.set_string_custom_property("current_model", inputs["model"][0].uri)
        Path(output.uri, "BLESSED" if blessed else "NOT_BLESSED").touch()
        return result


class Push(_Stage):
    def perform(
        self, project: Project, inputs: Artifacts, output: Artifact, properties: dict[str, Any]
    ) -> CycleResult:
        output.set_int_custom_property("pushed", 0)
        (model,), (blessing,) = inputs["model"], inputs["model_blessing"]
        if not blessing.get_int_custom_property("blessed"):
            reasons = ("The model is not blessed.",)
            ours = blessing.has_custom_property("outcome")
            return described(blessing) if ours else CycleResult("blocked", None, reasons)
        if (verdict := _verdict(project, model)).outcome != "passed":
            return verdict
        result = run_stage("deploy", project, verdict.cycle)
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


def _paid_already(project: Project) -> CycleResult | None:
    """The cycle that trained on these examples and settings, even if others have run since."""
    fingerprints = equivalent_fingerprints(project)
    with lock.open_ledger(project).read() as session:
        for model in models.of_project(session, project.name):
            if model.fingerprint in fingerprints and (cycle := model.charge.cycle):
                note = f'The examples and settings are those of "{cycle.key}". Nothing was spent.'
                return CycleResult(
                    "unchanged", cycle.key, (), summary(session, project, cycle), (note,)
                )
    return None


def _verdict(project: Project, artifact: Artifact) -> CycleResult:
    """The gate's answer as of now, for the very files that the artifact holds."""
    if not artifact.has_custom_property("outcome"):
        return CycleResult(
            "blocked", None, ("No charge paid for this model: DpTrainer did not make it.",)
        )
    if not (trained := described(artifact)).cycle:
        return trained
    result = run_stage("gate", project, trained.cycle)
    assert result.model
    if folder_digest(_saved_model(artifact)) != result.model.digest:
        reason = f"The files in {artifact.uri} are not the model that was paid for."
        return replace(result, outcome="blocked", reasons=(reason,))
    with lock.open_ledger(project).read() as session:
        model = trained_model(session, paid_cycle(session, project, trained.cycle))
        serving = cycles.current_deployment(session, project.name)
        replaced = result.model.version is not None or superseded(session, project.name, model)
        # The stock Pusher would serve whatever is blessed, and so undo a rollback.
        if result.outcome == "passed" and serving and serving.model is not model and replaced:
            note = f"Version {serving.version} has replaced this model, and stays deployed."
            return replace(result, outcome="unchanged", reasons=(note,))
    return result


def _saved_model(artifact: Artifact) -> Path:
    return Path(path_utils.serving_model_dir(artifact.uri))


def _unpack(project: Project, result: CycleResult, folder: Path) -> None:
    with lock.open_ledger(project).read() as session:
        model = trained_model(session, paid_cycle(session, project, result.cycle))
        StoredArtifact(model.digest, model.archive).unpack(folder)
