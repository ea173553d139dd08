"""Marks a charge as used. Outside the ledger, this happens only through `spending`."""

from dpops.ledger.charges import jointly
from dpops.ledger.tables import ChargeRow, ClaimRow, new_token


def claim(charge: ChargeRow) -> bool:
    """Use the charge up. Returns False if it has given its result already."""
    return claim_as(charge, new_token())


def claim_as(charge: ChargeRow, result: str | None) -> bool:
    """Use the charge up for the result with this token, or for one that nobody knows."""
    if charge.claim:
        return False
    for part in jointly(charge):
        part.claim = part.claim or ClaimRow(result=result)
    return True
