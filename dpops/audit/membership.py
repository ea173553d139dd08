"""The loss-threshold attack: are members' losses lower than held-out people's?"""

from dpops.ledger.evidence import Estimate
from dpops.measure import bins, estimates
from dpops.measure.predictions import Predictions
from dpops.noise.histogram import Allowance


def attack_auc(
    members: Predictions,
    held_out: Predictions,
    *,
    locating: Allowance,
    of_members: Allowance,
    of_held_out: Allowance,
) -> Estimate:
    """Spends one histogram of each allowance; `locating` reads held-out people."""
    edges = bins.find_edges(held_out.fit, locating, of_held_out.noise)
    size = len(edges) + 1
    return estimates.auc(
        of_members.histogram(bins.cells_of(members.fit, edges), size),
        of_held_out.histogram(bins.cells_of(held_out.fit, edges), size),
    )
