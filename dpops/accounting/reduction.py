"""Reduces each mechanism to basic ones, whose privacy loss is known directly."""

import math

from dpops.accounting.mechanisms import Composed, DpSgd, Gaussian, Laplace, Mechanism
from dpops.accounting.mechanisms.guarantees import ApproxDp, GaussianDp, PureDp, Zcdp
from dpops.accounting.mechanisms.local_dp import RandomizedResponse, Rappor
from dpops.accounting.mechanisms.searches import Selection, ThresholdedHistogram
from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.accounting.mechanisms.training import FederatedRounds, Pate, ShuffledSgd

Basic = (
    DpSgd
    | Gaussian
    | Laplace
    | PureDp
    | ApproxDp
    | Zcdp
    | GaussianDp
    | RandomizedResponse
    | Selection
    | DistributedSkellam
)


def reduced(mechanism: Mechanism) -> list[Basic]:
    """Return basic mechanisms whose composition bounds this mechanism's privacy loss."""
    match mechanism:
        case Composed(parts=parts):
            return [basic for part in parts for basic in reduced(part)]
        case Rappor(f=f, hashes=hashes, count=count):
            # Changing the value clears `hashes` bits and sets as many.
            bits = RandomizedResponse(noise_probability=f, count=hashes * count, roster=True)
            return [bits, bits]
        case ShuffledSgd(noise_multiplier=noise, epochs=epochs):
            # An added row displaces another from its batch: the sum moves by twice the clip norm.
            return [GaussianDp(mu=2 / noise, count=epochs)]
        case Pate(queries=queries, noise_sd=noise, threshold_noise_sd=check, answers=answers):
            # A changed vote moves two counts by one each, and the top count by at most one.
            votes = GaussianDp(mu=math.sqrt(2) / noise, count=answers or queries)
            return [votes] if check is None else [votes, GaussianDp(mu=1 / check, count=queries)]
        case FederatedRounds(rounds=rounds, noise_multiplier=noise, sampling_rate=rate):
            if mechanism.client == "group":
                # The client stays when a person leaves, and its update may reverse direction.
                # The sampled Gaussian's bound is for a client that leaves, so it does not apply.
                return [GaussianDp(mu=2 / noise, count=rounds)]
            if rate == 1:
                return [GaussianDp(mu=1 / noise, count=rounds)]
            return [DpSgd(sampling_rate=rate, noise_multiplier=noise, steps=rounds)]
        case ThresholdedHistogram(noise_multiplier=noise, delta=delta, count=count):
            # Unless a value that one person alone has is shown, it is a Gaussian on the others'
            # values (Rogers, 2023). The second part stands for that chance, with the least ε.
            counts = Gaussian(noise_multiplier=noise, count=count)
            return [counts, ApproxDp(epsilon=1e-9, delta=delta)]
        case _:
            return [mechanism]
