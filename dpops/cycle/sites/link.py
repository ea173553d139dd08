"""The two ends of the connection between a coordinator and its sites."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Protocol

from dpops.cycle.sites.messages import Reply, Request, Sum
from dpops.errors import StoreUnavailable
from dpops.noise.skellam import Integers
from dpops.project.project import Project


class CoordinatorLost(StoreUnavailable):
    """A site has no connection. Its message is empty if the coordinator is just not running."""


class Link(Protocol):
    """The coordinator's end."""

    def wait_for(self, sites: Collection[str]) -> list[str]:
        """Return those of the sites that connect within the timeout."""

    def ask(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        """Send each site its request. A site that does not answer in time is left out."""

    def secure_sum(self, sites: Collection[str], request: Sum) -> tuple[Integers | None, list[str]]:
        """Return the sum and the sites in it. With too few, None and those that still answer."""


class Uplink(Protocol):
    """A site's end. Any call may raise `CoordinatorLost`."""

    def receive(self) -> Request:
        """Wait for a request. It is returned again until it has been answered."""

    def reply(self, reply: Reply) -> None:
        """Answer the request. A `Sum` that gets a reply goes without this site."""

    def contribute(self, integers: Integers) -> None:
        """Answer a `Sum`, under masks that come off only in a sum of enough sites."""


def open_link(project: Project) -> AbstractContextManager[Link]:
    from dpops.cycle.sites.flower.server import listen

    return listen(project)


def open_uplink(project: Project) -> AbstractContextManager[Uplink]:
    from dpops.cycle.sites.flower.client import connect

    return connect(project)
