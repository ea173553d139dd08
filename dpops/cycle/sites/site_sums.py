"""A site's end of a stage's sums. Nothing else sends anything that was made from its rows."""

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.cycle.context import StageContext
from dpops.cycle.sites import instalments, tasks
from dpops.cycle.sites.link import Uplink
from dpops.cycle.sites.messages import Finish, Offer, Ready, Request, Sum
from dpops.cycle.sites.records import Record, recalled
from dpops.cycle.sites.terms import sites_of
from dpops.noise import skellam
from dpops.noise.histogram import Floats


class OutOfStep(Exception):
    """The coordinator's next request is not the one that this stage has come to."""


class SiteSums:
    """A `Summing` that takes part only in the sums that the site's own code asks for, in order."""

    def __init__(
        self,
        context: StageContext,
        uplink: Uplink,
        offer: Offer,
        balances: instalments.Balances,
        ready: Ready,
    ) -> None:
        sites = sites_of(context.project)
        self.seed, self.instalment = tasks.seed_of(offer), tasks.instalment_of(offer)
        self.place: int | None = sites.names.index(sites.own_name)
        self._context, self._uplink, self._offer, self._balances = context, uplink, offer, balances
        self._record, self._position = Record(context.project, offer.identity), 0
        self._unsent: Ready | None = ready

    def total(self, name: str, coming: DistributedSkellam, exact: Floats) -> Floats:
        position, self._position = self._position, self._position + 1
        if position < len(self._offer.totals):
            return recalled(self._offer.totals[position], name, len(exact))
        asked, own = self._next_request(), (position, name, len(exact))
        _expect(isinstance(asked, Sum) and (asked.position, asked.name, asked.size) == own)
        instalments.pay(self._context, self._offer, self._balances, name, coming)
        self._uplink.contribute(skellam.contribution(exact, coming))
        following = self._uplink.receive()
        if not isinstance(following, Sum | Finish) or not (revealed := following.previous):
            raise OutOfStep
        _expect((following.position, len(revealed.values)) == (self._position, len(exact)))
        self._record.add(revealed)
        return revealed.values

    def expect_finish(self) -> None:
        asked = self._next_request()
        _expect(isinstance(asked, Finish) and asked.position == self._position)

    def _next_request(self) -> Request:
        """The offer is answered only now, since going through recalled sums can take long."""
        if ready := self._unsent:
            self._unsent = None
            self._uplink.reply(ready)
        return self._uplink.receive()


def _expect(holds: bool) -> None:
    if not holds:
        raise OutOfStep
