"""Finding the witness of a ledger that is gone, and making an empty ledger for it to recover."""

from collections.abc import Collection

from dpops.errors import LedgerError, LedgerUnavailable
from dpops.ledger.database import Database
from dpops.ledger.integrity.witness import LOCATION, Witness


def orphaned_witnesses(database: Database, project: str = "", budget: str = "") -> list[Witness]:
    """The witnesses that a ledger at this address left behind.

    A folder can hold the witnesses of many ledgers. Given a project and a budget, only those that
    know one of the two are listed.
    """
    found = []
    for identity in database.witnesses.identities():
        try:
            if _is_of(witness := database.witness_of(identity), project, budget):
                found.append(witness)
        except LedgerUnavailable as error:
            # In a shared folder, another team's witness may be closed to this user. Any other fault
            # may be hiding this ledger's own.
            if not isinstance(error.__context__, PermissionError):
                raise
    return found


def _is_of(witness: Witness, project: str, budget: str) -> bool:
    # The first release stored no location. Its witness is taken for this ledger's, unless the
    # folder is a machine's own, which holds a witness for every server that the machine has used.
    here, known = witness.required, not project
    for link in filter(None, witness.facts()):
        for fact in link.get(LOCATION, ()):
            here = fact["ledger"] == witness.location
        known |= project in _names(link.get("projects", ()), "name")
        known |= budget in _names(link.get("budgets", ()), "name")
        known |= budget in _names(link.get("charges", ()), "budget")
    return here and known


def _names(facts: Collection[dict[str, str]], field: str) -> set[str]:
    return {fact[field] for fact in facts}


def rebuild(database: Database, identity: str) -> None:
    """Make an empty ledger with the lost one's identity.

    It is behind its witness, so nothing can be spent from it until it is recovered.
    """
    witness = database.witness_of(identity)
    if witness.last() is None:
        raise LedgerError(
            f"There is no ledger at {database.place}, and no witness at {witness.log.place}.\n"
            "  Restore a backup, or name the witness's place with ?witness= in the address."
        )
    if not witness.saw_the_first_link():
        raise LedgerError(
            f"The witness at {witness.log.place} started after its ledger did, so it cannot "
            "rebuild it.\n  Restore any backup first, or recover on the machine that created "
            "the ledger."
        )
    database.create(identity)
