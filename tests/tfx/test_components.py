import shutil
from pathlib import Path

import pytest
from tfx import v1 as tfx

from dpops import InputError
from dpops.stores.bucket import Bucket
from dpops.targets.artifact import folder_digest
from dpops.targets.bucket import BucketTarget
from dpops_tfx import BudgetCharge, GatedPusher, check_pipeline, create_pipeline
from dpops_tfx.__main__ import main
from tests.support import Clinic
from tests.targets.contract import FIRST, publish
from tests.tfx.pipelines import example_gen, pipeline_of, run, stock_pusher, up_to_the_gate


def add_span(clinic, span):
    (clinic.folder / f"span-{span}").mkdir()
    shutil.copy(clinic.add_visits(), clinic.folder / f"span-{span}")


def test_the_stock_pusher_follows_spans_and_the_budget_with_caching_off(clinic):
    clinic.edit("cycles = 3", "cycles = 2").ready()
    pushed = clinic.folder / "pushed"

    def run_it():
        source = example_gen(clinic, "span-{SPAN}/*")
        ours, ends = up_to_the_gate(clinic, source.outputs["examples"])
        return run(pipeline_of(clinic, [source, *ours, stock_pusher(pushed, **ends)]))

    add_span(clinic, 1)
    first = run_it()
    assert (
        folder_digest(Path(first["PushedModel"]["pushed_destination"])) == first["Model"]["digest"]
    )
    assert clinic.versions == ["1"]

    again = run_it()
    assert again["Examples"]["uri"] != first["Examples"]["uri"]
    assert (again["DpopsCharge"]["outcome"], clinic.used) == ("unchanged", pytest.approx(0.5))

    add_span(clinic, 2)
    second = run_it()
    assert second["PushedModel"]["pushed"] == 1
    assert second["Model"]["cycle"] != first["Model"]["cycle"]
    assert clinic.used == pytest.approx(1)

    assert clinic("rollback").status == 0
    before = sorted(pushed.iterdir())
    assert "has replaced this model" in run_it()["ModelBlessing"]["reasons"]

    add_span(clinic, 3)
    assert "cannot pay for this cycle" in run_it()["ModelBlessing"]["reasons"]
    assert sorted(pushed.iterdir()) == before


def test_with_caching_on_every_verdict_is_fresh(clinic, capsys, monkeypatch):
    clinic.set_gate("approvals = 1").ready()
    assert main(["-p", str(clinic.file)]) == 4
    assert "awaiting_approval: Approvals: 0 of the 1" in capsys.readouterr().out
    waiting = run(create_pipeline(clinic.file))
    assert waiting["ModelBlessing"]["verdict"] == "awaiting_approval"
    assert (waiting["ModelBlessing"]["blessed"], clinic.versions) == (0, [])

    monkeypatch.setenv("DPOPS_USER", "officer")
    approved = clinic("approve", waiting["Model"]["digest"], "--reason", "Reviewed")
    assert approved.status == 0, approved.text
    passed = run(create_pipeline(clinic.file))
    assert passed["Examples"]["uri"] == waiting["Examples"]["uri"]
    assert passed["PushedModel"]["pushed_version"] == "1"

    unchanged = run(create_pipeline(clinic.file))["PushedModel"]
    assert (unchanged["outcome"], unchanged["pushed"]) == ("unchanged", 0)

    clinic.set_gate("approvals = 1", "min_auc = 0.999")
    assert run(create_pipeline(clinic.file))["ModelBlessing"]["verdict"] == "blocked"
    assert (clinic.versions, clinic.used) == (["1"], pytest.approx(1 / 3))


def test_the_same_files_pay_once_whether_the_pipeline_or_the_command_line_reads_them(clinic):
    run(create_pipeline(clinic.ready().file))
    assert clinic("run", "--json").json["outcome"] == "unchanged"
    assert clinic("run", "--again").status == 0
    assert run(create_pipeline(clinic.file))["PushedModel"]["outcome"] == "unchanged"
    assert (clinic.versions, clinic.used) == (["1", "2"], pytest.approx(2 / 3))

    clinic.add_visits()
    assert clinic("run", "--json").json["outcome"] == "deployed"
    pushed = run(create_pipeline(clinic.file))["PushedModel"]
    assert (pushed["outcome"], pushed["cycle"]) == ("unchanged", "cycle-3")


@pytest.mark.parametrize("address", ["gs://bucket/root", "s3://bucket/root", "hdfs:///root"])
def test_an_address_is_refused_and_not_taken_for_a_folder(clinic, monkeypatch, address):
    monkeypatch.chdir(clinic.folder)
    before = set(clinic.folder.iterdir())
    for root in (address, Path(address)):
        with pytest.raises(InputError, match="root"):
            create_pipeline(clinic.file, root=root)
    examples = example_gen(clinic).outputs["examples"]
    with pytest.raises(InputError, match="project file"):
        BudgetCharge(f"{address}/dpops.toml", examples=examples)
    ours = [BudgetCharge(clinic.file, examples=examples)]
    with pytest.raises(InputError, match="root"):
        check_pipeline(tfx.dsl.Pipeline("own", address, components=ours))
    assert set(clinic.folder.iterdir()) == before


@tfx.dsl.components.component
def Append(file: tfx.dsl.components.Parameter[str], text: tfx.dsl.components.Parameter[str]):
    (found,) = Path("/").glob(file.lstrip("/"))
    with found.open("a") as opened:
        opened.write(text)


@pytest.mark.parametrize(
    ("file", "text", "reason"),
    [
        ("dpops.toml", "min_auc = 0.999\n", "0.999"),
        ("root/DpTrainer/model/*/*/saved_model.pb", " ", "not the model that was paid for"),
    ],
)
def test_a_change_after_the_blessing_stops_our_pusher(clinic, file, text, reason):
    source = example_gen(clinic.ready())
    ours, ends = up_to_the_gate(clinic, source.outputs["examples"])
    change, pusher = (
        Append(file=f"{clinic.folder}/{file}", text=text),
        GatedPusher(clinic.file, **ends),
    )
    change.add_upstream_node(ours[-1])
    change.add_downstream_node(pusher)
    found = run(pipeline_of(clinic, [source, *ours, change, pusher]))
    assert (found["ModelBlessing"]["blessed"], found["PushedModel"]["pushed"]) == (1, 0)
    assert reason in found["PushedModel"]["reasons"]
    assert clinic.versions == []


def test_a_refusal_by_the_probe_blesses_nothing_until_it_is_overridden(clinic):
    clinic.edit("[label]", "probe = true\n[label]").ready()
    file = clinic.folder / "visits/1.csv"
    file.write_text("\n".join(file.read_text().splitlines()[:12]))
    refused = run(create_pipeline(clinic.file))["ModelBlessing"]
    assert (refused["blessed"], "the probe refused" in refused["reasons"]) == (0, True)
    assert clinic.used == pytest.approx(0.02 / 3)
    paid = run(create_pipeline(clinic.file, override_probe=True))["DpopsCharge"]
    assert (paid["outcome"], clinic.used) == ("charged", pytest.approx(1 / 3))


def test_a_boosted_model_needs_its_saved_model_and_is_then_pushed(clinic):
    clinic.with_learner("boosted").ready()
    assert main(["-p", str(clinic.file)]) == 2
    assert clinic.used == 0
    clinic.edit('kind = "boosted"', 'kind = "boosted"\nsaved_model = true')
    assert main(["-p", str(clinic.file)]) == 0
    assert (clinic.serving / "1/saved_model.pb").is_file()


def test_a_synthetic_table_is_pushed(clinic):
    clinic.with_learner("marginals").ready()
    assert main(["-p", str(clinic.file)]) == 0
    assert (
        (clinic.serving / "1/dpops-rows.csv")
        .read_text()
        .startswith("age,dose,plan,ward,returned\n")
    )


@pytest.mark.parametrize("keys", ['path = "s3://bucket/*.csv"', 'url = "sqlite:///a"\ntable = "b"'])
def test_rows_in_a_bucket_or_a_table_are_not_copied(tmp_path, keys):
    clinic = Clinic(tmp_path, people=10).edit('path = "visits/*.csv"', keys)
    with pytest.raises(InputError, match="local files only"):
        create_pipeline(clinic.file)
    assert not (tmp_path / ".dpops").exists()


def test_tensorflow_serving_s_own_schema_reads_a_bucket_s_configuration(tmp_path):
    from google.protobuf import text_format
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    publish(BucketTarget(Bucket(address := f"file://{tmp_path}/clinic")), FIRST, after=6)
    text = (tmp_path / "clinic/models.config").read_text()
    (model,) = text_format.Parse(text, ModelServerConfig()).model_config_list.config
    assert (model.name, model.base_path) == ("clinic", address)
    assert list(model.model_version_policy.specific.versions) == [7]
