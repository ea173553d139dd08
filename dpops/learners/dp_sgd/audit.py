"""Audits a training run with its canaries and with direct checks of its trainer."""

from dpops.accounting.rdp import price
from dpops.audit.canaries import one_run_test, score_checks
from dpops.learners.dp_sgd.canaries import Canaries
from dpops.learners.dp_sgd.sampler_check import sampler_check
from dpops.learners.dp_sgd.trainer import Trainer
from dpops.learners.dp_sgd.trainer_checks import noise_checks, sensitivity_check
from dpops.ledger.stored_results import Check, TrainingAudit


def audit_training(trainer: Trainer, canaries: Canaries) -> TrainingAudit:
    """Run the canary tests and the trainer checks. They read no real data and cost no budget."""
    mechanism, included = trainer.mechanism, canaries.included.astype(int)
    scores = canaries.scores * trainer.divisor
    test, of_test = one_run_test(scores, included, price(mechanism))
    steps = Check(
        name="steps",
        passed=canaries.steps == mechanism.steps,
        detail=f"{canaries.steps:,} steps ran, and {mechanism.steps:,} were charged",
    )
    return TrainingAudit(
        canary_test=test,
        canaries=[of_test, *score_checks(scores, included, mechanism)],
        direct=[sensitivity_check(trainer), *noise_checks(trainer), sampler_check(trainer), steps],
    )
