import math

import pytest
import torch
from opacus import PrivacyEngine
from opacus.accountants import RDPAccountant

import dpops
from dpops.accounting.adapters import as_mechanism
from dpops.accounting.curve import ORDERS
from dpops.accounting.rdp import price

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trained(kind):
    """The engine after two epochs of ten steps."""
    rows = torch.utils.data.TensorDataset(torch.randn(200, 3), torch.randn(200, 1))
    model, engine = torch.nn.Linear(3, 1), PrivacyEngine(accountant=kind)
    model, optimizer, batches = engine.make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        data_loader=torch.utils.data.DataLoader(rows, batch_size=20),
        noise_multiplier=1.5,
        max_grad_norm=1.0,
    )
    for _ in range(2):
        for x, y in batches:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
    return engine


@pytest.mark.parametrize("kind", ["rdp", "prv", "gdp"])
def test_an_accountant_is_charged_for_the_steps_that_ran(ledger, kind):
    ledger.create_budget("people", epsilon=5, delta=1e-5)
    charge = ledger.charge("people", trained(kind).accountant, purpose="training")
    assert charge.mechanism == dpops.DpSgd(sampling_rate=0.1, noise_multiplier=1.5, steps=20)


def test_changing_noise_costs_what_opacus_says():
    accountant = RDPAccountant()
    for noise in [2.0] * 30 + [1.2] * 20 + [2.0] * 5:
        accountant.step(noise_multiplier=noise, sample_rate=0.02)
    mechanism = as_mechanism(accountant)
    assert [(part.noise_multiplier, part.steps) for part in mechanism.parts] == [(2, 35), (1.2, 20)]
    theirs = accountant.get_epsilon(1e-5, alphas=list(ORDERS))
    assert price(mechanism).epsilon(1e-5) == pytest.approx(theirs)


@pytest.mark.parametrize(("noise", "rate"), [(0, 0.1), (math.nan, 0.1), (1, 2), (1, math.nan)])
def test_one_bad_step_refuses_the_history(noise, rate):
    accountant = RDPAccountant()
    accountant.step(noise_multiplier=1, sample_rate=0.1)
    accountant.step(noise_multiplier=noise, sample_rate=rate)
    with pytest.raises(dpops.InputError, match="must be a number"):
        as_mechanism(accountant)


def test_an_unused_accountant_an_unknown_one_and_an_engine_are_refused():
    class Other(RDPAccountant):
        @classmethod
        def mechanism(cls):
            return "other"

    for release, cause in [
        (RDPAccountant(), "no step"),
        (Other(), "not 'other'"),
        (PrivacyEngine(), r"engine\.accountant"),
    ]:
        with pytest.raises(dpops.InputError, match=cause):
            as_mechanism(release)
