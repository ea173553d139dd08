"""The gate is driven by tables: of its settings, of quality figures, and of learners' audits."""

from types import SimpleNamespace

import pytest

from dpops.errors import LedgerError
from dpops.gate.findings import audit_objections
from dpops.project.figures import FIGURES
from dpops.project.policy import Policy
from tests.monitoring.dummy_history import measurement

# Each setting's looser value, and then its stricter one.
VALUES = {
    "min_auc": (0.6, 0.7),
    "min_accuracy": (None, 0.7),
    "max_mae": (9, 2),
    "max_marginal_error": (0.2, 0.05),
    "max_attack_auc": (0.7, 0.6),
    "allow_inconclusive": (True, False),
    "approvals": (1, 2),
    "approvers": (("ann", "bob"), ("ann",)),
    "approval_days": (9, 2),
    "authenticated_only": (False, True),
    "max_quality_drop": (0.05, 0.02),
}


@pytest.mark.parametrize("key", Policy.model_fields)
def test_every_setting_is_guarded_against_loosening(key):
    loose, strict = (Policy(**{key: value}) for value in VALUES[key])
    assert loose.tightened_to(strict) == strict.tightened_to(loose) == strict


def test_a_setting_with_no_guard_cannot_be_added():
    class Later(Policy):
        max_drop: float = 1

    with pytest.raises(TypeError, match="max_drop"):
        Later().tightened_to(Later())


def test_every_figure_has_a_limit_that_tightens_in_its_direction():
    for figure in FIGURES.values():
        low, high = (Policy(**{figure.gate_key: value}) for value in (0.1, 0.9))
        assert low.tightened_to(high) == (high if figure.higher_is_better else low)


def test_a_recorded_limit_that_this_version_lacks_is_not_ignored():
    with pytest.raises(LedgerError, match=r"max_drop. Upgrade"):
        Policy.from_ledger({"max_drop": 0.1})


@pytest.mark.parametrize(
    ("card", "cycle", "ships"),
    [
        ({}, None, False),
        ({"trainer": "anything"}, None, False),
        ({"learner": "anything"}, None, False),
        ({"learner": "tensorflow_privacy"}, 7, False),
        ({"learner": "tensorflow_privacy"}, None, True),
        ({"trainer": "tensorflow_privacy"}, None, True),
    ],
)
def test_only_a_learner_s_declaration_lets_a_model_ship_on_attacks_alone(card, cycle, ships):
    model = SimpleNamespace(
        card=card,
        epsilon=1,
        training_audit=None,
        charge=SimpleNamespace(cycle_id=cycle, budget=SimpleNamespace(delta=1e-6)),
        measurements=[SimpleNamespace(figures=measurement().model_dump())],
    )
    assert (not list(audit_objections(model, Policy()))) == ships
