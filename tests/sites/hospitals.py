"""A coordinator's project and its sites' projects, each site with patients of its own."""

import shutil

from dpops.ledger import charges
from dpops.ledger.tables import ChargeRow
from dpops.project import lock
from tests.support import Clinic

NAMES = ("north", "south", "west")


class Hospitals:
    """`lines` go under [sites] in every project file."""

    def __init__(self, folder, *lines, people=2000, learner="boosted", names=NAMES):
        self.hub = Clinic(folder / "hub", people * len(names))
        header, *rows = (self.hub.folder / "visits/1.csv").read_text().splitlines()
        shutil.rmtree(self.hub.folder / "visits")
        self.sites = {name: Clinic(folder / name, 1) for name in names}
        for at, (name, site) in enumerate(self.sites.items()):
            own = rows[at :: len(names)]
            (site.folder / "visits/1.csv").write_text("\n".join([header, *own, ""]))
            site.edit("[gate]", f'[sites]\nsite = "{name}"\n[gate]')
        self.hub.edit('path = "visits/*.csv"\n', "").edit("[gate]", "[sites]\n[gate]")
        table = ["[sites]", f"names = {list(names)}", "sites_per_person = 1", *lines, ""]
        self.edit("[sites]\n", "\n".join(table))
        for party in self.everyone:
            party.with_learner(learner)

    @property
    def everyone(self):
        return [self.hub, *self.sites.values()]

    @property
    def used(self):
        return [site.used for site in self.sites.values()]

    def edit(self, old, new):
        for party in self.everyone:
            party.edit(old, new)
        return self

    def ready(self):
        """Make the ledgers and the keys, and exchange the certificates."""
        for party in self.everyone:
            party.ready()
        for site in self.sites.values():
            shutil.copy(
                self.hub.folder / "certificates/coordinator.pem", site.folder / "certificates"
            )
            shutil.copytree(
                site.folder / "certificates", self.hub.folder / "certificates", dirs_exist_ok=True
            )
        return self


def paid(clinic, wanted=lambda name: True):
    """The ledger's entries of these names, as (name, block, mechanism)."""
    with lock.open_ledger(clinic.project).read() as session:
        rows = session.query(ChargeRow).order_by(ChargeRow.id)
        found = (entry for charge in rows for entry in charge.entries if wanted(entry.name))
        return [charges.Entry(entry.name, entry.mechanism, entry.block) for entry in found]
