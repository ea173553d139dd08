"""A whole run parses its data once, unless a later stage would read other rows or other people."""

import pytest

import dpops
from dpops.cycle.context import StageContext
from dpops.cycle.runner import run_stages
from dpops.data.table import Table


@pytest.fixture
def parses(monkeypatch):
    found, parse = [], Table.__init__
    monkeypatch.setattr(Table, "__init__", lambda *a, **k: (found.append(1), parse(*a, **k))[1])
    return found


def rows_read_when(clinic, monkeypatch, stage, change):
    """Run a cycle with a change just before a stage, and count the rows that each stage reads."""
    counts, read = [], StageContext.read_people

    def counted(*arguments, **options):
        people = read(*arguments, **options)
        counts.append(len(people.train.labels) + len(people.holdout.labels))
        return people

    monkeypatch.setattr(StageContext, "read_people", counted)
    context = StageContext(
        clinic.project, progress=lambda at, done, total: (at, total) == (stage, 0) and change()
    )
    assert run_stages(context).outcome == "deployed"
    return counts


def test_a_run_parses_once(toy_clinic, parses):
    toy_clinic.ready()
    parses.clear()
    assert dpops.run_cycle(toy_clinic.file).outcome == "deployed"
    assert len(parses) == 1


@pytest.mark.parametrize(("stage", "rows"), [("train", [3900, 3900]), ("measure", [4000, 3900])])
def test_whoever_opts_out_during_a_run_is_not_read_again(toy_clinic, monkeypatch, stage, rows):
    (listed := toy_clinic.folder / "out.csv").write_text(
        "\n".join(["patient", *map(str, range(1, 101))])
    )

    def opt_out():
        ran = toy_clinic("opt-out", "--file", listed)
        assert ran.status == 0, ran.text

    assert rows_read_when(toy_clinic.ready(), monkeypatch, stage, opt_out) == rows


def test_a_file_that_arrives_before_training_is_read(toy_clinic, monkeypatch):
    counts = rows_read_when(toy_clinic.ready(), monkeypatch, "train", toy_clinic.add_visits)
    assert counts == [8000, 8000]
