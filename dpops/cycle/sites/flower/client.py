"""A site's end: a Flower node that only dials out, and trusts one certificate."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import httpx
from cryptography.fernet import InvalidToken
from cryptography.hazmat.primitives.serialization import Encoding
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import HEARTBEAT_MAX_INTERVAL, ErrorCode
from flwr.common.secure_aggregation.secaggplus_constants import Stage
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.compat.common.recorddict_compat import recorddict_to_fitins
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PushMessagesRequest,
)
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from dpops.cycle.sites import keys
from dpops.cycle.sites.flower.aggregation import BODY
from dpops.cycle.sites.flower.masking import Masking, stage_of
from dpops.cycle.sites.link import CoordinatorLost
from dpops.cycle.sites.messages import REQUESTS, Refusal, Reply, Request, Sum
from dpops.cycle.sites.terms import sites_of
from dpops.errors import InputError
from dpops.noise.skellam import Integers
from dpops.project.project import Project

_REDIAL_SECONDS = 1
# What Flower and pydantic raise at a message that they cannot accept.
_MALFORMED = (KeyError, TypeError, ValueError, InvalidToken)


class FlowerUplink:
    """An `Uplink` that connects whenever the coordinator is listening."""

    def __init__(self, project: Project) -> None:
        self._project, self._sites = project, sites_of(project)
        self._masking, self._key = Masking(self._sites), keys.private_key(project)
        self._client = self._new_client()
        self._node: Node | None = None
        self._pending: tuple[Message, Request] | None = None

    def receive(self) -> Request:
        while self._pending is None:
            with self._connected() as node:
                pulled = self._client.PullMessages(PullMessagesRequest(node=node))
            for message in map(message_from_proto, pulled.messages_list):
                self._open(message)
        return self._pending[1]

    def reply(self, reply: Reply) -> None:
        message = self._answered()
        self._push(_declined(message) if stage_of(message) else _answer(message, reply))

    def contribute(self, integers: Integers) -> None:
        self._mask(self._answered(), integers)

    def close(self) -> None:
        with self._client, suppress(httpx.HTTPError):
            if self._node:
                self._client.DeactivateNode(DeactivateNodeRequest(node_id=self._node.node_id))

    def _open(self, message: Message) -> None:
        """Keep a message that the site must answer. Key exchanges are answered here."""
        if (stage := stage_of(message)) not in (None, Stage.COLLECT_MASKED_VECTORS):
            return self._mask(message)
        try:
            body: Any = message.content.config_records.get(BODY, {}).get(BODY)
            if stage:
                body = recorddict_to_fitins(message.content, keep_input=True).config[BODY]
            request = REQUESTS.validate_json(body)
            if isinstance(request, Sum) != bool(stage):
                raise ValueError("Sums, and sums alone, go through secure aggregation.")
        except _MALFORMED:
            refusal = Refusal(code="disagrees", keys=["the version of dpops"])
            self._push(_declined(message) if stage else _answer(message, refusal))
            raise CoordinatorLost(
                "The coordinator sent a request that this version of dpops cannot read."
            ) from None
        self._pending = message, request
        return None

    def _mask(self, message: Message, integers: Integers | None = None) -> None:
        try:
            answer = self._masking.answer(message, integers)
        except _MALFORMED as error:
            self._push(_declined(message))
            raise CoordinatorLost(f"This site refused a secure sum: {error}.") from None
        self._push(answer)

    def _answered(self) -> Message:
        assert self._pending
        (message, _), self._pending = self._pending, None
        return message

    def _push(self, answer: Message) -> None:
        proto = message_to_proto(answer)
        proto.metadata.message_id = str(uuid4())
        with self._connected() as node:
            trees = [ObjectTree(object_id=proto.metadata.message_id)]
            request = PushMessagesRequest(
                node=node, messages_list=[proto], message_object_trees=trees
            )
            self._client.PushMessages(request)

    @contextmanager
    def _connected(self) -> Iterator[Node]:
        self._node = self._node or self._dial()
        try:
            yield self._node
        except httpx.HTTPError:
            self._node = self._pending = None
            raise CoordinatorLost("") from None

    def _dial(self) -> Node:
        request = ActivateNodeRequest(
            public_key=public_key_to_bytes(self._key.public_key()),
            heartbeat_interval=HEARTBEAT_MAX_INTERVAL,
        )
        try:
            # The coordinator's certificate may have been corrected since the last call.
            earlier, self._client = self._client, self._new_client()
            earlier.close()
            return Node(node_id=self._client.ActivateNode(request).node_id)
        except (httpx.HTTPError, InputError) as error:
            time.sleep(_REDIAL_SECONDS)
            cause = str(error) if isinstance(error, InputError) else self._cause(error)
            raise CoordinatorLost(cause) from None

    def _new_client(self) -> FleetHttpClient:
        # The certificate is the coordinator's own and no authority's, so its name does not matter.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.minimum_version = False, ssl.TLSVersion.TLSv1_3
        pinned = keys.certificate(self._project, self._sites.coordinator)
        tls.load_verify_locations(cadata=pinned.public_bytes(Encoding.DER))
        signing = NodeAuthHttpInterceptor(self._key, self._key.public_key())
        return FleetHttpClient(f"https://{self._sites.address}", interceptors=[signing], verify=tls)

    def _cause(self, error: httpx.HTTPError) -> str:
        place = f"The coordinator at {self._sites.address}"
        if isinstance(error, httpx.HTTPStatusError):
            return (
                f"{place} refuses this site. It needs this site's certificate, under this site's "
                "name, and the two clocks must agree to within 5 seconds."
            )
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            file = keys.certificate_file(self._project, self._sites.coordinator)
            return f"{place} does not have the certificate in {file}."
        if "refused" in str(error) or "reset" in str(error) or isinstance(error, httpx.ReadError):
            return ""  # It listens only while a stage runs.
        return f"{place} cannot be reached: {str(error) or type(error).__name__}."


def _answer(message: Message, reply: Reply) -> Message:
    content = RecordDict({BODY: ConfigRecord({BODY: reply.model_dump_json().encode()})})
    return Message(content, reply_to=message)


def _declined(message: Message) -> Message:
    return Message(Error(ErrorCode.UNKNOWN), reply_to=message)


@contextmanager
def connect(project: Project) -> Iterator[FlowerUplink]:
    uplink = FlowerUplink(project)
    try:
        yield uplink
    finally:
        uplink.close()
