"""Tell a partner how large each segment is: python sizes.py FOLDER

Each run draws new noise, and so each run pays. That is why the payment has no `key`.
"""

import csv
import os
import sys
from collections import Counter
from pathlib import Path
from random import SystemRandom

import dpops

# Fixed beforehand: a list read from the data would show that someone is in each of its segments.
SEGMENTS = ("lapsed", "occasional", "loyal")
# A customer adds one to one count, so the L1 sensitivity is 1 and this scale gives ε = 0.1.
SCALE = 10


def noised_sizes(folder: Path) -> dict[str, int]:
    with (folder / "customers.csv").open(newline="") as text:
        segment_of = {row["customer"]: row["segment"] for row in csv.DictReader(text)}

    # Pay first. If the budget or the partner's allowance refuses, this raises and nothing leaves.
    url = os.environ.get("DPOPS_LEDGER") or f"sqlite:///{folder.absolute()}/.dpops/ledger.db"
    dpops.Ledger.open(url).spend(
        "customers",
        dpops.Laplace(noise_multiplier=SCALE),
        purpose="Segment sizes for the delivery partner",
        source="orders",
        recipient="courier",
        unit="customer",
    )
    sizes = Counter(segment_of.values())
    # Rounding drops the low bits, in which floating-point noise can betray the count beneath it.
    return {segment: sizes[segment] + round(laplace(SCALE)) for segment in SEGMENTS}


def laplace(scale: float) -> float:
    """The difference of two exponentials, from the operating system's secure generator."""
    secure = SystemRandom()
    return secure.expovariate(1 / scale) - secure.expovariate(1 / scale)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__.splitlines()[0])
    try:
        for segment, size in noised_sizes(Path(sys.argv[1])).items():
            print(f"{segment},{size}")
    except dpops.DpopsError as refusal:
        sys.exit(str(refusal))
