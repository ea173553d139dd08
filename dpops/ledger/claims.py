"""Claims, which mark a charge as used. Code outside the ledger claims through `spending`."""

from dpops.ledger.charges import jointly
from dpops.ledger.tables import ChargeRow, ClaimRow, new_token


def claim(charge: ChargeRow) -> bool:
    """Mark the charge, and its joint charges, as used. Return False if it already was."""
    return claim_as(charge, new_token())


def claim_as(charge: ChargeRow, result: str | None) -> bool:
    """Claim the charge for the result with this token, or for an unknown result if None."""
    if charge.claim:
        return False
    for part in jointly(charge):
        part.claim = part.claim or ClaimRow(result=result)
    return True
