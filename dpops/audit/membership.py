"""Membership attacks: can a score tell members from people who were not trained on?"""

from collections.abc import Sequence

import numpy as np

from dpops.audit.attacks import ATTACKS, MAX_REPORTED_CLASSES
from dpops.audit.roc import FALSE_POSITIVE_RATES, Scored, summarise
from dpops.audit.scores import ScoredPeople
from dpops.ledger.stored_results import Membership
from dpops.measure import bins
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import Floats, Histogram
from dpops.noise.sampler import Indices


def private_attacks(
    members: ScoredPeople,
    non_members: ScoredPeople,
    noise: ChargedNoise,
    classes: Sequence[str],
    delta: float,
) -> Membership:
    """Run every attack through noised histograms. Each group holds one row of each person.

    Members pay for `member_scores`, and the others for `bin_edges` and `held_out_scores`.
    """
    locating, of_members, of_others = map(
        noise.histograms, ("bin_edges", "member_scores", "held_out_scores")
    )

    def scored(attack: str, parts: Sequence[str | None], of: list[Indices]) -> list[Scored]:
        # A person is in one part, so the parts' histograms side by side count as one.
        scores = [group.score(attack) for group in (members, non_members)]
        edges = bins.find_edges_by_part(
            scores[1],
            of[1],
            len(parts),
            locating,
            of_others.noise,
            FALSE_POSITIVE_RATES[1:],
        )
        inside, outside = (
            bins.histograms_by_part(*given, edges)
            for given in zip(scores, of, (of_members, of_others), strict=True)
        )
        return [Scored(attack, *each) for each in zip(inside, outside, parts, strict=True)]

    labelled = [group.predictions.classes for group in (members, non_members)]
    everyone = [np.zeros_like(of_group) for of_group in labelled]
    overall = [scored(name, [None], everyone)[0] for name in ATTACKS[members.predictions.task]]
    reported = 0 < len(classes) <= MAX_REPORTED_CLASSES
    return summarise(overall, scored("loss", classes, labelled) if reported else [], delta)


def exact_attacks(
    members: ScoredPeople, non_members: ScoredPeople, classes: Sequence[str], delta: float
) -> Membership:
    """The same attacks with no noise. The result is not private."""
    overall = [
        exactly(name, members.score(name), non_members.score(name))
        for name in ATTACKS[members.predictions.task]
    ]
    by_class = []
    for index, name in enumerate(classes if len(classes) <= MAX_REPORTED_CLASSES else ()):
        inside, outside = (
            group.score("loss")[group.predictions.classes == index]
            for group in (members, non_members)
        )
        by_class.append(exactly("loss", inside, outside, name))
    return summarise(overall, by_class, delta)


def exactly(name: str, members: Floats, non_members: Floats, of_class: str | None = None) -> Scored:
    """A cell for each distinct score, so that only true ties count as ties."""
    pooled = np.nan_to_num(np.concatenate([members, non_members]), nan=-np.inf)
    distinct, cells = np.unique(pooled, return_inverse=True)
    inside, outside = (
        Histogram(np.bincount(part, minlength=max(1, len(distinct))).astype(float), 0.0)
        for part in np.split(cells, [len(members)])
    )
    return Scored(name, inside, outside, of_class)
