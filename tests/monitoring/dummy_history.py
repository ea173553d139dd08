"""Cycles with chosen figures, written to a ledger without training."""

import secrets

from dpops import Gaussian
from dpops.gate import gate
from dpops.gate.verdict import Reason
from dpops.ledger import charges, cycles, models
from dpops.ledger.stored_results import Drift, Estimate, Measurement, Membership, Shift
from dpops.ledger.tables import ChargeRow, CountRow, CycleRow, DeploymentRow, DriftRow
from dpops.project import lock

ENTRIES = [charges.Entry("noise", Gaussian(noise_multiplier=20))]


def about(value):
    return Estimate(value=value, low=value - 0.01, high=value + 0.01)


def measurement(attack=0.5, quality=None, extra=False):
    bounds = {"epsilon_lower_bound": 0, "certain_auc": 0.5, "certain_epsilon": 0}
    return Measurement(
        finite=True,
        quality={name: about(value) for name, value in (quality or {"auc": 0.8}).items()},
        membership=Membership(attacks=[], by_class=[], auc=about(attack), **bounds),
        extra=extra,
    )


def add_cycle(project, **how):
    with lock.open_ledger(project).write() as session:
        return write_cycle(session, project, **how)


def write_cycle(session, project, *, outcome="pass", reasons=(), **figures):
    """Two charges, a model, its measurement and verdict and, for a pass, a deployment."""
    budget, digest = lock.load_budget(session, project), secrets.token_hex(32)
    cycle = CycleRow(project=project.name, key=digest)
    session.add(cycle)
    train, measure = (
        charges.record(session, budget, ENTRIES, purpose="Test", cycle=cycle, stage=stage)
        for stage in ("train", "measure")
    )
    model = models.store(session, train, digest=digest, archive=b"", card={}, ancestors=[])
    models.add_measurement(model, measure, measurement(**figures))
    objections = [Reason(code, f'"{digest}"\n<b>') for code in reasons]
    gate.record(session, project.name, model, outcome, objections, project.settings.gate)
    if outcome == "pass":
        version = len(cycles.deployments(session, project.name)) + 1
        place = {"project": project.name, "version": version, "path": ""}
        session.add(DeploymentRow(model=model, rollback=False, **place))
    return digest


def add_audit(project, digest, attack):
    with lock.open_ledger(project).write() as session:
        charge = charges.record(
            session, lock.load_budget(session, project), ENTRIES, purpose="Test"
        )
        model = models.with_digest(session, digest)
        models.add_measurement(model, charge, measurement(attack, extra=True))


def _empty_charge(session, project):
    """It fits in any budget."""
    charge = ChargeRow(budget=lock.load_budget(session, project), purpose="Test")
    session.add(charge)
    session.flush()
    return charge


def add_count(project):
    found = {"with_room": about(9000).model_dump(), "needed": 1000, "fingerprint": ""}
    with lock.open_ledger(project).write() as session:
        paid = {"charge_id": _empty_charge(session, project).id, "project": project.name}
        session.add(CountRow(newest_group=secrets.token_hex(), **paid, **found))


def add_drift(project, outcome, column="age"):
    """A check between cycles."""
    shift = Shift(name=column, kind="feature", distance=about(0.3), p_value=0, outcome=outcome)
    figures = Drift(reference="", outcome=outcome, shifts=[shift]).model_dump()
    with lock.open_ledger(project).write() as session:
        charge = _empty_charge(session, project)
        session.add(DriftRow(project=project.name, charge_id=charge.id, figures=figures))
