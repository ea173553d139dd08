"""How often each audit may fail a correct trainer by chance.

A false alarm wastes a model that was paid for, so together these stay under 1 in 1,000 cycles.
"""

ATTACK_AUC = 2e-4
ATTACK_EPSILON = 2e-4
ONE_RUN_TEST = 2e-4
# Each of the dozen or so checks that compare a trainer with its mechanism's exact distribution.
EXACT_CHECK = 1e-8
