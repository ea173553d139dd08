"""One component for each stage. `project` is the project file, which is read at run time."""

import os
from pathlib import Path
from typing import Any, ClassVar

from tfx.components import Pusher
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, Channel, ComponentSpec
from tfx.types.component_spec import ChannelParameter, ExecutionParameter
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, PushedModel

from dpops.arguments import local_path
from dpops_tfx import executors
from dpops_tfx.artifacts import Audit, Charge

ProjectFile = str | os.PathLike[str]


def _spec(inputs: dict[str, type], outputs: dict[str, type], **parameters: type) -> Any:
    class Spec(ComponentSpec):
        PARAMETERS: ClassVar = {
            name: ExecutionParameter(type=kind)
            for name, kind in {"project": str, **parameters}.items()
        }
        INPUTS: ClassVar = {name: ChannelParameter(type=kind) for name, kind in inputs.items()}
        OUTPUTS: ClassVar = {name: ChannelParameter(type=kind) for name, kind in outputs.items()}

    return Spec


class Component(BaseComponent):
    DRIVER_CLASS = executors.Uncached

    def __init__(self, project: ProjectFile, **arguments: Any) -> None:
        outputs = {name: Channel(type=out.type) for name, out in self.SPEC_CLASS.OUTPUTS.items()}
        file = str(Path(local_path(project, "The project file")).expanduser().absolute())
        super().__init__(self.SPEC_CLASS(project=file, **arguments, **outputs))


class BudgetCharge(Component):
    """Checks the examples, and pays for a cycle unless one has paid for them. Outputs `charge`.

    Args:
        project: The project file, which is read at run time.
        examples: An ExampleGen's own output. All of its splits are read.
        again: Pay for a new cycle even if nothing has changed.
        override_probe: Pay for the cycle without a probe. The ledger records that.
    """

    SPEC_CLASS = _spec({"examples": Examples}, {"charge": Charge}, again=int, override_probe=int)
    EXECUTOR_SPEC = ExecutorClassSpec(executors.Charge)

    def __init__(
        self,
        project: ProjectFile,
        *,
        examples: BaseChannel,
        again: bool = False,
        override_probe: bool = False,
    ) -> None:
        super().__init__(
            project,
            examples=examples,
            again=int(again is True),
            override_probe=int(override_probe is True),
        )


class DpTrainer(Component):
    """Trains with DP-SGD, in place of Trainer. Outputs `model`.

    The model is empty if the budget refused to pay.
    """

    SPEC_CLASS = _spec({"examples": Examples, "charge": Charge}, {"model": Model})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.Train)

    def __init__(self, project: ProjectFile, *, examples: BaseChannel, charge: BaseChannel) -> None:
        super().__init__(project, examples=examples, charge=charge)


class PrivacyAudit(Component):
    """Measures and attacks the model, with noise, in place of Evaluator. Outputs `audit`."""

    SPEC_CLASS = _spec({"examples": Examples, "model": Model}, {"audit": Audit})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.Measure)

    def __init__(self, project: ProjectFile, *, examples: BaseChannel, model: BaseChannel) -> None:
        super().__init__(project, examples=examples, model=model)


class PrivacyGate(Component):
    """Asks the gate, afresh in every run. Outputs `blessing`."""

    SPEC_CLASS = _spec({"model": Model, "audit": Audit}, {"blessing": ModelBlessing})
    EXECUTOR_SPEC = ExecutorClassSpec(executors.Gate)

    def __init__(self, project: ProjectFile, *, model: BaseChannel, audit: BaseChannel) -> None:
        super().__init__(project, model=model, audit=audit)

    @property
    def exec_properties(self) -> dict[str, Any]:
        # The stock Pusher tells the ledger nothing, and a cycle that is never deployed is resumed
        # for ever. So where it is the only pusher, the gate deploys as it blesses.
        def followed_by(kind: type) -> bool:
            return any(isinstance(node, kind) for node in self.downstream_nodes)

        publish = followed_by(Pusher) and not followed_by(GatedPusher)
        return {**self.spec.exec_properties, "publish": int(publish)}


class GatedPusher(Component):
    """Asks the gate again, publishes to `[deploy] path` and records it. Outputs `pushed_model`."""

    SPEC_CLASS = _spec(
        {"model": Model, "model_blessing": ModelBlessing}, {"pushed_model": PushedModel}
    )
    EXECUTOR_SPEC = ExecutorClassSpec(executors.Push)

    def __init__(
        self, project: ProjectFile, *, model: BaseChannel, model_blessing: BaseChannel
    ) -> None:
        super().__init__(project, model=model, model_blessing=model_blessing)
