"""A site's part in Flower's secure aggregation, with the checks that Flower leaves out."""

from typing import Any

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict

from dpops.cycle.sites.flower import masks
from dpops.noise.skellam import Integers
from dpops.project.sites import Sites


def stage_of(message: Message) -> str | None:
    """Which stage of a secure sum a message belongs to, if any."""
    if message.metadata.message_type != MessageType.TRAIN:
        return None
    return str(message.content.config_records[RECORD_KEY_CONFIGS][Key.STAGE])


class Masking:
    """Answers the four stages of each sum. A step that could unmask too little raises an error."""

    def __init__(self, sites: Sites) -> None:
        masks.install()
        self._sites, self._context = sites, Context(0, 0, {}, RecordDict(), {})

    def answer(self, message: Message, integers: Integers | None = None) -> Message:
        """`integers` are the site's part of the sum, for the stage that collects them."""
        self._check(stage_of(message), message.content.config_records[RECORD_KEY_CONFIGS])

        def fit(asked: Message, _: Context) -> Message:
            assert integers is not None
            vector = ndarrays_to_parameters([integers])
            # Flower sends the weight and the metrics unmasked, so they must say nothing.
            result = FitRes(Status(Code.OK, ""), vector, masks.WEIGHT, {})
            return Message(fitres_to_recorddict(result, keep_input=False), reply_to=asked)

        return secaggplus_mod(message, self._context, fit)

    def _check(self, stage: str | None, settings: ConfigRecord) -> None:
        given: dict[str, Any] = dict(settings)
        if stage == Stage.SETUP:
            wanted = {
                Key.THRESHOLD: self._sites.needed,
                Key.SHARE_NUMBER: given[Key.SAMPLE_NUMBER],
                Key.MAX_WEIGHT: masks.WEIGHT,
                Key.CLIPPING_RANGE: masks.CLIPPING_RANGE,
                Key.TARGET_RANGE: masks.QUANTIZATION_RANGE,
                Key.MOD_RANGE: masks.MODULUS_RANGE,
            }
            if unlike := [key for key, value in wanted.items() if given[key] != value]:
                raise ValueError(f"its {unlike[0]} is not this site's")
            if not self._sites.needed <= given[Key.SAMPLE_NUMBER] <= len(self._sites.names):
                raise ValueError("it has too few sites, or more than [sites] names")
        elif stage == Stage.COLLECT_MASKED_VECTORS:
            _check_distinct(given[Key.SOURCE_LIST])
        elif stage == Stage.UNMASK:
            # Both kinds of share for one site would take all the masks off its vector.
            _check_distinct(given[Key.ACTIVE_NODE_ID_LIST] + given[Key.DEAD_NODE_ID_LIST])


def _check_distinct(nodes: list[int]) -> None:
    if len(set(nodes)) < len(nodes):
        raise ValueError("it counts a site twice")
