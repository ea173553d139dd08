import pytest

from tests.support import Clinic, dpops_command


@pytest.fixture(scope="module")
def initialised(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("bad") / "clinic", people=50).ready()


@pytest.fixture
def clinic(initialised, tmp_path):
    return Clinic(tmp_path / "clinic", copy_of=initialised)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("steps =", "stepz =", 'unknown key "stepz" (did you mean "steps"?)'),
        ("[gate]", "[gates]", 'did you mean "gate"?'),
        ("steps = 40", "steps = ", "not valid TOML"),
        ("steps = 40", "steps = 0", "training.steps"),
        ("epsilon = 8.0", "epsilon = nan", "budget.epsilon"),
        ("epsilon = 8.0", 'epsilon = "8"', "without quotes"),
        ('person = "patient"', "", "one_row_per_person"),
        ('"number"', '"numeric"', "features.dose: must be"),
        ("[18, 90]", "[90, 18]", "low below high"),
        ("[18, 90]", "[200, 300]", "Correct its range"),
        ('["basic", "full"]', '["gold"]', "Correct the list"),
        ('ward = "category"', 'wards = "category"', '"wards" (did you mean "ward"?)'),
        ('ward = "category"', 'ward = "number"', 'column "ward"'),
        ('ward = "category"', 'returned = "category"', "named twice"),
        ('positive = "yes"', 'positive = "ja"', "Correct [label] positive"),
        ('positive = "yes"', 'classes = ["yes", "maybe"]', '"maybe"'),
        ("visits/*.csv", "visits/*.tsv", "matches no file"),
        ("visits/*.csv", "dpops.toml", "has no header"),
        ("[gate]", '[deploy]\npath = "dpops.lock/models"\n[gate]', "[deploy] path"),
        ("[gate]", '[model]\nbuild = "absent.py:build"\n[gate]', "does not exist"),
        ("[gate]", "[gate]\nmax_mae = 1", "use min_auc"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_costs_nothing(clinic, old, new, said):
    sound = clinic.file.read_text()
    ran = clinic.edit(old, new)("run")
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err
    clinic.file.write_text(sound)
    assert clinic.used == 0


def test_one_broken_file_among_sound_ones_costs_nothing(clinic):
    file = clinic.add_visits(10)
    file.write_text(file.read_text() + "11,40,987654321")
    ran = clinic("run")
    assert (ran.status, clinic.used) == (2, 0)
    assert f"{file}, line 12" in ran.err
    assert "987654321" not in ran.text


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--cycle", " "],
        ["stage", "train"],
        ["stage", "gate", "--cycle", "none"],
        ["deploy"],
        ["rollback"],
        ["rollback", "7"],
        ["predict", "absent.csv"],
        ["gate", "absent"],
    ],
    ids=" ".join,
)
def test_a_command_with_nothing_to_act_on_exits_2(clinic, arguments):
    ran = clinic(*arguments)
    assert (ran.status, ran.err[:6], clinic.used) == (2, "Error:", 0)


def test_an_absent_project_file_is_named(tmp_path):
    ran = dpops_command("status", "-p", tmp_path)
    assert ran.status == 2
    assert f"{tmp_path}/dpops.toml" in ran.err
