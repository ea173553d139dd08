"""Each feature's effect in a boosted model: its curve, and its mean part in the trees."""

import numpy as np

from dpops.learners.boosted.cells import CellEncoder
from dpops.learners.boosted.knowledge import Knowledge
from dpops.measure.partial_dependence import centred_effect
from dpops.project.effects import Effect

_DUMMY_ROWS = 1_000


def effects(learnt: Knowledge, encoder: CellEncoder, slope: float) -> list[Effect]:
    """The partial dependence on each feature, if the features were independent."""
    model, random = learnt.model, np.random.default_rng(0)
    # A feature has no evidence if it was added after the charge, and the sums ran out.
    shares = {name: np.full(size, 1 / size) for name, size in encoder.sizes.items()}
    shares |= {name: of.shares for name, of in learnt.evidence.items()}
    for name, bins in encoder.bins.items():
        missing = shares[name][-1]
        shares[name] = np.append((1 - missing) * np.array(bins.shares) / sum(bins.shares), missing)
    dummy = {name: random.choice(len(of), _DUMMY_ROWS, p=of) for name, of in shares.items()}
    totals = dict(model.curves)
    for tree, values in model.trees.items():
        leaves = np.bincount(model.cells_of(tree, dummy), minlength=len(values)) / _DUMMY_ROWS
        numbers = np.arange(len(values))
        for name in {split.feature for split in tree}:
            own = [(1 << bit, split) for bit, split in enumerate(tree) if split.feature == name]
            others = numbers & ~sum(bit for bit, _ in own)
            # The mean leaf for each setting of this feature's bits, with the others' as they come.
            means = leaves @ values[numbers[:, None] | others]
            totals[name] = totals[name] + means[sum(bit * model.answers(s) for bit, s in own)]
    edges = {name: bins.edges for name, bins in encoder.bins.items()}
    return [centred_effect(n, edges.get(n), shares[n], slope * totals[n]) for n in shares]
