"""A coordinator's source, which stands for rows that never leave their sites."""

import secrets
from collections.abc import Collection, Sequence
from typing import ClassVar

from dpops.errors import InputError
from dpops.sources.base import Fetched, Partition

NO_ROWS = "This project coordinates [sites] and has no rows. Do this at a site."


class SitesSource:
    """Like a table it has no versions, so the sites' keyed hashes tell whether it has changed."""

    separable: ClassVar[bool] = False
    versioned: ClassVar[bool] = False

    def partitions(self) -> list[Partition]:
        return [Partition("sites", secrets.randbits(63))]

    def read(
        self, partitions: Sequence[Partition], columns: Collection[str] | None
    ) -> Sequence[Fetched]:
        raise InputError(NO_ROWS)
