"""The coordinator's end: Flower's Fleet API, served over TLS for as long as a stage needs it."""

import socket
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI
from flwr.app import ConfigRecord, Message, MessageType, RecordDict
from flwr.common.constant import (
    HEARTBEAT_MAX_INTERVAL,
    NOOP_ACCOUNT_NAME,
    NOOP_FLWR_AID,
    SUPERLINK_NODE_ID,
)
from flwr.proto.message_pb2 import ObjectTree
from flwr.server.superlink.linkstate import InMemoryLinkState, LinkStateFactory
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.error.http import http_error_translator
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid.inmemory_grid import InMemoryGrid
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from pydantic import ValidationError
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware

from dpops.cycle.sites import keys
from dpops.cycle.sites.flower import masks
from dpops.cycle.sites.flower.aggregation import BODY, secure_sum
from dpops.cycle.sites.messages import REPLIES, Notice, Recall, Reply, Request, Sum
from dpops.cycle.sites.terms import sites_of
from dpops.errors import InputError, StoreUnavailable
from dpops.noise.skellam import Integers
from dpops.project.project import Project
from dpops.project.sites import Sites

_LONG_POLL_SECONDS, _POLL_SECONDS = 5, 0.005
# A request that has a site read its rows, export or deploy, may take this many timeouts.
_TIMEOUTS_TO_READ = 10


class _WholeMessages(InMemoryObjectStore):
    """Messages travel whole, so none has objects that a node must fetch apart."""

    def get_object_tree(self, object_id: str) -> ObjectTree:
        return ObjectTree(object_id=object_id)


class _State(InMemoryLinkState):
    """Holds a node's pull open until there is a message, since a cycle has thousands in turn."""

    def __init__(self) -> None:
        super().__init__(NoOpFederationManager(), _WholeMessages())
        self._news, self._closed = threading.Condition(), False

    def activate_node(self, node_id: int, heartbeat_interval: float) -> bool:
        self.deactivate_node(node_id)  # A site that was restarted still counts as connected.
        return super().activate_node(node_id, heartbeat_interval)

    def store_message_ins(self, message: Message) -> str | None:
        with self._news:
            self._news.notify_all()
            return super().store_message_ins(message)

    def get_message_ins(self, node_id: int, limit: int | None, **options: Any) -> list[Message]:
        self.acknowledge_node_heartbeat(node_id, HEARTBEAT_MAX_INTERVAL)
        pull, found = super().get_message_ins, list[Message]()

        def has_news() -> bool:
            found.extend(pull(node_id, limit, **options))
            return bool(found) or self._closed

        with self._news:
            self._news.wait_for(has_news, _LONG_POLL_SECONDS)
        return found

    def store_message_and_object_tree(
        self, message: Message, object_tree: ObjectTree, session_id: str
    ) -> tuple[bool, list[str]]:
        return self.store_message_res(message) is not None, []

    def close(self) -> None:
        with self._news:
            self._closed = True
            self._news.notify_all()


class FlowerLink:
    """A `Link` on a Flower grid."""

    def __init__(self, grid: InMemoryGrid, nodes: Mapping[str, int], sites: Sites) -> None:
        self._grid, self._nodes, self._sites = grid, nodes, sites

    def wait_for(self, sites: Collection[str]) -> list[str]:
        end = time.monotonic() + self._sites.timeout
        while True:
            present = self._named(sites, set(self._grid.get_node_ids()))
            if len(present) == len(sites) or time.monotonic() > end:
                return present
            time.sleep(10 * _POLL_SECONDS)

    def ask(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        messages = [
            Message(
                RecordDict({BODY: ConfigRecord({BODY: request.model_dump_json().encode()})}),
                self._nodes[name],
                MessageType.QUERY,
            )
            for name, request in requests.items()
        ]
        slow = not all(isinstance(request, Recall | Notice) for request in requests.values())
        timeout = self._sites.timeout * (_TIMEOUTS_TO_READ if slow else 1)
        names, replies = {node: name for name, node in self._nodes.items()}, {}
        for answer in self._grid.send_and_receive(messages, timeout=timeout):
            if not answer.has_error():
                with suppress(KeyError, ValidationError):
                    body: Any = answer.content.config_records[BODY][BODY]
                    replies[names[answer.metadata.src_node_id]] = REPLIES.validate_json(body)
        return replies

    def secure_sum(self, sites: Collection[str], request: Sum) -> tuple[Integers | None, list[str]]:
        nodes, body = [self._nodes[name] for name in sites], request.model_dump_json().encode()
        total, left = secure_sum(self._grid, nodes, body, self._sites.needed, self._sites.timeout)
        return total, self._named(sites, left)

    def _named(self, sites: Collection[str], nodes: Collection[int]) -> list[str]:
        return [name for name in sites if self._nodes[name] in nodes]


@contextmanager
def listen(project: Project) -> Iterator[FlowerLink]:
    """Serve the project's sites, and no node with any other key."""
    masks.install()
    sites, state = sites_of(project), _State()
    keys.private_key(project)
    nodes = {name: _register(state, project, name) for name in sites.names}
    factory = LinkStateFactory(
        FLWR_IN_MEMORY_DB_NAME, state.federation_manager, ObjectStoreFactory()
    )
    factory.state_instance = state
    with ExitStack() as stack:
        grid = InMemoryGrid(factory, _POLL_SECONDS)
        stack.enter_context(_running(state, grid))
        stack.enter_context(_serving(project, factory))
        stack.callback(state.close)
        yield FlowerLink(grid, nodes, sites)


def _register(state: _State, project: Project, site: str) -> int:
    key = public_key_to_bytes(keys.public_key(project, site))
    if state.get_node_id_by_public_key(key) is not None:
        raise InputError(
            f"{keys.certificate_file(project, site)} has the key of another site. Each needs its "
            "own, which `dpops init` makes there."
        )
    return state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key, 0)


@contextmanager
def _running(state: _State, grid: InMemoryGrid) -> Iterator[None]:
    """Keep a Flower run alive, since every message must belong to one."""
    run_id = state.create_run(
        None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
    )
    (run,) = state.get_run_info(run_ids=[run_id])
    task = run.primary_task_id
    assert task is not None
    state.claim_task(task)
    state.activate_task(task)
    grid.set_run(run)
    TaskIdentity.run_id, TaskIdentity.task_id = run_id, task
    TaskIdentity.node_id = SUPERLINK_NODE_ID
    (heartbeats := HeartbeatSender(lambda: state.acknowledge_task_heartbeat(task))).start()
    try:
        yield
    finally:
        heartbeats.stop()


@contextmanager
def _serving(project: Project, factory: LinkStateFactory) -> Iterator[None]:
    sites = sites_of(project)
    app = FastAPI(
        openapi_url=None,
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
            Middleware(ProtobufTranslationMiddleware),
            Middleware(NodeAuthMiddleware),
        ],
    )
    app.include_router(router)
    app.state.linkstate_factory, app.state.enable_supernode_auth = factory, True
    config = uvicorn.Config(
        app,
        ssl_certfile=keys.certificate_file(project, sites.own_name),
        ssl_keyfile=keys.key_file(project),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        timeout_keep_alive=int(sites.timeout),
        timeout_graceful_shutdown=1,
    )
    config.load()
    family = socket.AF_INET6 if ":" in sites.listen else socket.AF_INET
    try:
        listener = socket.create_server((sites.listen, sites.port), family=family)
    except OSError as error:
        raise StoreUnavailable(
            f"Cannot listen for the sites on {sites.listen}, port {sites.port}: {error.strerror}.\n"
            "  Another run of this project may be using it. Nothing was spent."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(config)
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()
