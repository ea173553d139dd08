"""One secure sum by Flower's SecAgg+ (Bell and others, 2020), as the coordinator leads it."""

from collections.abc import Collection
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.common import FitIns, Parameters, parameters_to_ndarrays
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import (
    SecAggPlusWorkflow,
    WorkflowState,
)
from flwr.serverapp import Grid

from dpops.cycle.sites.flower import masks
from dpops.noise.skellam import Integers

# The key under which a Flower message carries one of dpops's.
BODY = "dpops"


class _OneSum(FedAvg):
    """Sends one request to the given nodes, and keeps the sum of their answers."""

    def __init__(self, grid: Grid, nodes: Collection[int], request: bytes) -> None:
        super().__init__()
        self._proxies = [GridClientProxy(node, grid, grid.run.run_id) for node in nodes]
        self._request = request
        self.total: Integers | None = None
        self.summed: set[int] = set()

    def configure_fit(self, *_: Any, **__: Any) -> Any:
        instructions = FitIns(Parameters([], ""), {BODY: self._request})
        return [(proxy, instructions) for proxy in self._proxies]

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        # Flower gives the mean. Sums are below 2**50, so multiplying it back is exact.
        (mean,) = parameters_to_ndarrays(results[0][1].parameters)
        self.total = np.rint(mean * len(results)).astype(np.int64)
        self.summed = {proxy.node_id for proxy, _ in results}
        return None, {}


def secure_sum(
    grid: Grid, nodes: Collection[int], request: bytes, threshold: int, timeout: float
) -> tuple[Integers | None, set[int]]:
    """Return the sum and the nodes in it or, if it fails, None and the nodes that still answer."""
    workflow = SecAggPlusWorkflow(
        1.0,  # Every site shares its keys with all the others.
        threshold,
        max_weight=float(masks.WEIGHT),
        clipping_range=masks.CLIPPING_RANGE,
        quantization_range=masks.QUANTIZATION_RANGE,
        modulus_range=masks.MODULUS_RANGE,
        timeout=timeout,
    )
    active = set(nodes)
    while len(active) >= threshold:
        strategy, state = _OneSum(grid, active, request), WorkflowState()
        records = RecordDict(
            {
                MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: 1}),
                MAIN_PARAMS_RECORD: ArrayRecord(),
            }
        )
        context = LegacyContext(Context(grid.run.run_id, 0, {}, records, {}), strategy=strategy)
        given = grid, context, state
        if workflow.setup_stage(*given) and state.active_node_ids == active:
            workflow.share_keys_stage(*given)
        if state.active_node_ids != active:
            # Flower cannot unmask without that node's key shares. No vector has been asked for yet,
            # so beginning again is free.
            active = state.active_node_ids
            continue
        if workflow.collect_masked_vectors_stage(*given) and workflow.unmask_stage(*given):
            return strategy.total, strategy.summed
        return None, state.active_node_ids
    return None, active
