import csv
import io
import json
import resource
import shutil

import duckdb
import numpy as np
import pytest

from dpops.learners.dp_sgd.trainer import Trainer
from dpops.ledger import models
from dpops.project import lock
from dpops.sources.files import project_files
from tests.support import Clinic


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("train") / "clinic").ready(cycles=1)


@pytest.fixture
def trained(deployed, tmp_path):
    return Clinic(tmp_path / "trained", copy_of=deployed)


def predicted(clinic, *rows, header="age,dose,plan,ward"):
    file = clinic.folder / "new.csv"
    file.write_text("\n".join([header, *rows]))
    ran = clinic("predict", file)
    assert ran.status == 0, ran.text
    return list(csv.DictReader(io.StringIO(ran.out)))


def scores(clinic, *rows):
    return [float(row["score"]) for row in predicted(clinic, *rows)]


def history(clinic):
    return clinic("history", "--json").json["history"]


def card(clinic, version):
    return json.loads((clinic.serving / f"{version}/assets.extra/dpops.json").read_text())


def test_a_binary_label_is_learnt(trained):
    young, old = scores(trained, "20,200,basic,north", "88,200,full,north")
    assert young < 0.3 < 0.7 < old
    assert history(trained)[0]["measurement"]["quality"]["auc"]["value"] > 0.75


def test_classes_are_learnt_from_parquet_without_ids(clinic):
    visits = duckdb.read_csv(str(clinic.folder / "visits/1.csv"))
    bands = "CASE WHEN age < 42 THEN 'young' WHEN age < 66 THEN 'middle' ELSE 'old' END"
    visits.select(f"age, dose, plan, ward, {bands} AS returned").write_parquet(
        str(clinic.folder / "visits/1.parquet")
    )
    clinic.edit("*.csv", "*.parquet").edit('person = "patient"', "one_row_per_person = true")
    clinic.edit('positive = "yes"', 'classes = ["young", "middle", "old"]').ready(cycles=1)
    rows = predicted(clinic, "19,200,full,north", "90,200,full,north")
    assert [row["prediction"] for row in rows] == ["young", "old"]
    assert rows[0]["score"] == rows[0]["score_young"]


def test_a_number_is_learnt_with_a_hidden_layer(clinic):
    file = clinic.folder / "visits/1.csv"
    duckdb.read_csv(str(file)).select("*, 1000 + age AS cost").write_csv(str(file) + ".gz")
    clinic.edit("*.csv", "*.gz").edit("[gate]", "[model]\nhidden = [8]\n[gate]")
    clinic.edit('"returned"\npositive = "yes"', '"cost"\nrange = [1000, 1100]')
    clinic.edit("learning_rate = 0.1", "learning_rate = 0.03").ready(cycles=1)
    found = scores(clinic, "30,200,full,north", "80,200,full,north")
    assert found == pytest.approx([1030, 1080], abs=18)


def test_missing_and_out_of_range_values_have_fixed_meanings(trained):
    alike = [
        ("90,9,full,north", "900,9,full,north", "inf,9,full,north"),
        ("18,9,full,north", "-4,9,full,north"),
        (",9,full,north", "?,9,full,north", "NaN,9,full,north"),
        ("50,9,gold,north", "50,9,silver,north"),
        ("50,9,,", "50,9,?, ? "),
        ("50,9,full,north", "50.0,9, FULL ,North"),
    ]
    found = iter(scores(trained, *(row for rows in alike for row in rows)))
    groups = [[next(found) for _ in rows] for rows in alike]
    for group in groups:
        assert group == pytest.approx([group[0]] * len(group), rel=1e-5)
    assert len({group[0] for group in groups}) == len(alike)
    assert scores(trained, alike[3][0]) == pytest.approx(groups[3][:1], rel=1e-5)


def test_predict_keeps_rows_in_order_with_their_ids(trained):
    header = "patient,age,dose,plan,ward"
    rows = predicted(trained, "007,1,1,a,b", ",1,1,a,b", "=1+1,1,1,a,b", header=header)
    assert [row["patient"] for row in rows] == ["007", "", "'=1+1"]
    assert predicted(trained) == []


def test_a_warm_start_goes_by_name_and_its_epsilon_covers_its_ancestors(trained):
    rows = "20,200,basic,north", "88,200,full,south"
    before, (first,) = scores(trained, *rows), history(trained)
    trained.edit('["basic", "full"]', '["gold", "full", "basic"]')
    trained.edit("learning_rate = 0.1", "learning_rate = 1e-9")
    assert trained("plan", "--json").json["warm_start"] == first["digest"]
    trained.ready(cycles=1)
    assert scores(trained, *rows) == pytest.approx(before, abs=1e-4)
    assert (
        card(trained, 2)["encoding"]["found_ranges"] == card(trained, 1)["encoding"]["found_ranges"]
    )
    second = history(trained)[1]
    assert not any(mechanism.startswith("ranges") for mechanism in second["mechanisms"])
    assert first["epsilon_spent"] < second["model_epsilon"] <= second["epsilon_spent"]


def test_a_model_of_nan_is_stored_blocked_and_never_a_parent(trained, monkeypatch):
    def diverge(trainer, *given, real=Trainer.train, **named):
        model = trainer.step.spec.model
        model.set_weights([weight * np.nan for weight in model.get_weights()])
        return real(trainer, *given, **named)

    monkeypatch.setattr(Trainer, "train", diverge)
    ran, again = trained("run", "--again", "--json"), trained("run", "--json")
    assert (ran.status, again.status, trained.versions) == (3, 3, ["1"])
    assert "NaN" in ran.json["reasons"][0]
    assert again.json["model"] == ran.json["model"]
    assert trained("plan", "--json").json["warm_start"] == history(trained)[0]["digest"]


def test_a_disk_that_fills_during_training_costs_no_second_charge(trained):
    trained("stage", "charge", "--again")
    used, limits = trained.used, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        ran = trained("stage", "train")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (ran.status, "Check its disk" in ran.err) == (2, True)
    assert (trained("run").status, trained.used, trained.versions) == (0, used, ["1", "2"])


def test_one_persons_values_appear_nowhere(clinic, tmp_path):
    with (clinic.folder / "visits/1.csv").open("a") as file:
        file.writelines(f"onlyid{i},50,987654321,onlyplan,onlyward,yes\n" for i in range(3))
    commands = "init", "run", "plan", "status", "history"
    shown = [clinic(command, "--json").text for command in commands] + [clinic("metrics").text]
    assert clinic.versions == ["1"]
    shutil.rmtree(clinic.folder / "visits")
    kept = [file.read_bytes() for file in clinic.folder.rglob("*") if file.is_file()]
    everything = b"".join([*kept, "".join(shown).encode()])
    numbers = (kind(987654321).tobytes() for kind in (np.float32, np.float64, np.int64))
    for trace in (b"987654321", b"98765433", b"onlyid", b"onlyplan", b"onlyward", *numbers):
        assert trace not in everything
    assert card(clinic, 1)["encoding"]["found_ranges"]["dose"][1] < 1e5


def test_a_file_that_arrives_after_training_is_not_taken_for_trained_on(trained):
    trained("stage", "charge", "--again")
    trained("stage", "train")
    trained.add_visits()
    assert trained("stage", "measure", "--json").json["notes"] == []
    with lock.open_ledger(trained.project).read() as session:
        newest = models.of_project(session, "clinic")[0]
        assert newest.measurements[0].profile["files"] == newest.card["files"]
    assert len(newest.card["files"]) == len(project_files(trained.project)) - 1
