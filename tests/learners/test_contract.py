"""What every `Learner` must do. `test_no_traces` is part of this contract too."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dpops.cycle.context import StageContext
from dpops.data.columns import Text
from dpops.learners.base import AUDITS, LEARNERS, learner_class
from dpops.ledger import models
from dpops.ledger.stored_results import Check, TrainingAudit
from dpops.noise.charged import ChargedNoise
from tests.support import Clinic

ROOT = Path(__file__).parents[2]
FIELDS = {"canaries": "canaries", "trainer": "direct"}


@pytest.fixture(scope="module", params=sorted(LEARNERS))
def trained(request, tmp_path_factory):
    """A project that has deployed, its learner's run, and the result of that run."""
    clinic, learner, calls = (
        Clinic(tmp_path_factory.mktemp("fit")),
        learner_class(request.param),
        [],
    )
    clinic.with_learner(request.param)

    def watched(self, run, fit=learner.fit):
        calls.extend([run, fit(self, run)])
        return calls[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(learner, "fit", watched)
        return clinic.ready(cycles=1), *calls


def test_its_stored_model_has_learnt_and_names_its_learner(trained):
    clinic = trained[0]
    (paid,) = clinic("history", "--json").json["history"]
    assert paid["measurement"]["quality"]["auc"]["value"] > 0.7
    assert trained[2].model.card.learner == clinic.project.settings.learner


def test_it_takes_its_noise_from_the_charge_and_cannot_train_twice_on_one(trained):
    clinic, run, _ = trained
    for noise in (run.noise, ChargedNoise({})):
        with pytest.raises(RuntimeError, match="charged"):
            StageContext(clinic.project).learner.fit(replace(run, noise=noise))


def test_a_row_s_score_depends_on_that_row_alone(trained):
    _, run, fitted = trained
    predictor, rows = fitted.model.load(), run.rows[:50]
    extreme = {
        name: column if isinstance(column, Text) else np.append(column[:-1], np.float32(1e30))
        for name, column in rows.columns.items()
    }
    scores = predictor.predict(extreme, 50)["score"]
    assert scores[:3] == pytest.approx(predictor.predict(rows[:3].columns, 3)["score"], abs=1e-6)


@pytest.mark.parametrize("checks", [[], [Check(name="planted", passed=False, detail="a fault")]])
def test_the_gate_blocks_a_declared_audit_that_is_missing_or_fails(trained, monkeypatch, checks):
    clinic, _, fitted = trained
    declared = StageContext(clinic.project).learner.audits
    assert {"attacks"} < declared <= set(AUDITS)
    for name in declared - {"attacks"}:
        planted = TrainingAudit(**dict(fitted.audit) | {FIELDS[name]: checks})
        monkeypatch.setattr(models, "training_audit", lambda _, audit=planted: audit)
        assert clinic("gate", clinic.serving / "1").status == 3


def test_each_learner_of_dpops_imports_without_numpy():
    own = [path for path in LEARNERS.values() if path.startswith("dpops.")]
    code = "import pkgutil, sys; sys.modules['numpy'] = None\n"
    code += f"for path in {own}: print(pkgutil.resolve_name(path).extra)"
    assert len(subprocess.check_output([sys.executable, "-c", code]).split()) == len(own) > 0


def test_the_toy_learner_goes_through_a_whole_cycle_with_no_tensorflow(toy_clinic):
    toy_clinic.edit("[training]", "[drift]\nshare = 0.1\n[training]").ready()
    code = """
import sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
import tests.toy_learner
from pathlib import Path
from tests.support import ToyClinic
clinic = ToyClinic(Path(sys.argv[1]) / "copy", copy_of=type("", (), {"folder": Path(sys.argv[2])}))
first, new = clinic("run"), clinic.add_visits(4001)
for ran in (first, clinic("drift"), clinic("run"), clinic("predict", new), clinic("metrics")):
    assert ran.status == 0, ran.text
print(*clinic.versions)
"""
    command = [sys.executable, "-c", code, toy_clinic.folder.parent, toy_clinic.folder]
    assert subprocess.check_output(command, cwd=ROOT, text=True) == "1 2\n"
