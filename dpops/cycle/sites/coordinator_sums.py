"""The coordinator's end of a stage's sums."""

import math
from collections.abc import Sequence

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.cycle.sites import tasks
from dpops.cycle.sites.link import Link
from dpops.cycle.sites.messages import Finish, Finished, Offer, Sum, Total
from dpops.cycle.sites.records import recalled
from dpops.errors import StoreUnavailable
from dpops.ledger.stored_results import Check
from dpops.noise.generator import Generator
from dpops.noise.histogram import Floats
from dpops.noise.skellam import from_integers


class CoordinatorSums:
    """A `Summing` that asks the sites for each sum, unless an earlier attempt revealed it.

    Attributes:
        sites: Those that still take part.
    """

    place: int | None = None

    def __init__(self, link: Link, offer: Offer, sites: Sequence[str]) -> None:
        self.seed, self.instalment = tasks.seed_of(offer), tasks.instalment_of(offer)
        self.sites, self._link, self._known = list(sites), link, offer.totals
        self._position = 0
        self._in_each = [total.sites for total in offer.totals]
        self._last: Total | None = None

    def total(self, name: str, coming: DistributedSkellam, exact: Floats) -> Floats:
        position, self._position = self._position, self._position + 1
        if position < len(self._known):
            return recalled(self._known[position], name, len(exact))
        request = Sum(position=position, name=name, size=len(exact), previous=self._last)
        integers, left = self._link.secure_sum(self.sites, request)
        if integers is None:
            raise self._too_few(left)
        self.sites = left
        self._in_each.append(left)
        # Learners and intervals assume the noise of all the sites. The guarantee does not.
        missing = coming.site_noise * math.sqrt(coming.sites - len(left))
        values = from_integers(integers, coming.scale) + missing * Generator().normal(len(exact))
        packed = values.astype("<f8").tobytes()
        self._last = Total(name=name, noise=coming.noise_multiplier, sites=left, packed=packed)
        return self._last.values

    @property
    def first_sites(self) -> list[str]:
        return self._in_each[0]

    def is_in_most(self, site: str) -> bool:
        """Whether at least half of the stage's sums hold this site's part."""
        return 2 * sum(site in sites for sites in self._in_each) >= len(self._in_each)

    def finish(self, needed: int) -> dict[str, list[Check]]:
        """End the stage, and return each site's direct checks."""
        request = Finish(position=self._position, previous=self._last)
        replies = self._link.ask(dict.fromkeys(self.sites, request))
        checks = {name: r.checks for name, r in replies.items() if isinstance(r, Finished)}
        if len(checks) < needed:
            raise self._too_few(list(checks))
        self.sites = [name for name in self.sites if name in checks]
        return checks

    def _too_few(self, left: Sequence[str]) -> StoreUnavailable:
        lost = ", ".join(f'"{name}"' for name in self.sites if name not in left)
        return StoreUnavailable(
            f"Too few sites are left to go on, since {lost} dropped out.\n"
            "  Run again once enough are back, with a higher [sites] timeout if they are only "
            "slow. The cycle\n  then goes on from its last sum."
        )
