import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import Engine, event

import dpops
from dpops.ledger.tables import ChargeRow, now
from dpops.monitoring import trend
from dpops.monitoring.metrics.collector import exposition
from dpops.monitoring.metrics.names import HELP
from dpops.operations.init_project import initialise
from dpops.project import lock
from dpops.project.project import Project
from tests.monitoring.deploy_files import ROOT, run
from tests.monitoring.dummy_history import add_audit, add_count, add_cycle, add_drift, write_cycle
from tests.support import Clinic

AWKWARD = '<b>"a"\\n\n} 1\ndpops_ledger_up 0 é'
DAY = 86400


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return Clinic(tmp_path_factory.mktemp("metrics") / "clinic", people=1).ready()


@pytest.fixture
def clinic(template, tmp_path):
    return Clinic(tmp_path / "clinic", copy_of=template)


@pytest.fixture
def project(clinic):
    return clinic.project


@pytest.fixture
def ledger(project):
    return dpops.Ledger.open(project.ledger_url)


def scrape(project):
    return [s for f in text_string_to_metric_families(exposition(project)) for s in f.samples]


def values(project, name, by="budget"):
    return {s.labels[by]: s.value for s in scrape(project) if s.name == f"dpops_{name}"}


def test_promtool_accepts_the_metrics_and_names_stay_text(project, ledger):
    ledger.create_budget(AWKWARD, epsilon=1, delta=1e-6)
    for outcome, reasons in (("pass", []), ("pass", []), ("awaiting_approval", ["approval"])):
        add_cycle(project, outcome=outcome, reasons=reasons)
    add_drift(project, "drift", column=AWKWARD)
    add_count(project)
    checked = run("promtool", "check", "metrics", input=exposition(project))
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert values(project, "budget_epsilon_limit") == {"patients": 8, AWKWARD: 1}
    assert values(project, "drift_distance", "column") == {AWKWARD: 0.3}
    absent = HELP.keys() - {sample.name.removeprefix("dpops_") for sample in scrape(project)}
    assert absent == {
        "model_canary_epsilon_lower_bound",
        "model_canary_epsilon_charged",
        # A real measurement has these: see tests/cycle/test_comparison.py.
        *("model_subgroup_quality", "model_quality_change", "model_threshold", "model_calibration"),
        "ledger_rolled_back",
        "budget_newcomer_used_ratio",
    }


def test_every_metric_is_documented():
    manual = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
    assert [name for name in HELP if f"`{name}`" not in manual] == []


def test_a_small_delta_is_not_printed_as_zero(project):
    assert 'dpops_budget_delta{budget="patients"} 1e-06\n' in exposition(project)


def test_a_hundred_cycles_add_no_series(project):
    def series_after(cycles):
        with lock.open_ledger(project).write() as session:
            for _ in range(cycles):
                write_cycle(session, project)
        add_drift(project, "stable")
        return [(sample.name, sample.labels) for sample in scrape(project)]

    assert series_after(2) == series_after(98)
    assert values(project, "deployed_version") == {"patients": 100}


def test_more_budgets_and_projects_take_no_more_queries(clinic, project):
    def queries():
        made = []
        listener = (Engine, "before_cursor_execute", lambda *event: made.append(event[2]))
        event.listen(*listener)
        try:
            exposition(project)
        finally:
            event.remove(*listener)
        return len(made)

    def fill(each):
        for outcome in ("pass", "pass", "awaiting_approval"):
            add_cycle(each, outcome=outcome)
        add_drift(each, "stable")

    fill(project)
    before = queries()
    for name in "abc":
        (file := clinic.folder / name / "dpops.toml").parent.mkdir()
        text = clinic.file.read_text().replace('"clinic"', f'"{name}"')
        text = text.replace('"patients"', f'"{name}"').replace('"visits', '"../visits')
        file.write_text(text)
        initialise(other := Project.load(file, project.ledger_url))
        fill(other)
    assert queries() == before
    assert values(project, "deployed_version") == dict.fromkeys(["patients", *"abc"], 2)


def edit_rows(statement):
    def damage(file):
        with closing(sqlite3.connect(file)) as connection, connection:
            connection.execute(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.unlink(),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:10_000]),
        edit_rows("UPDATE totals SET curve = '[0.0'"),
        edit_rows("UPDATE totals SET curve = '[]'"),
        edit_rows("UPDATE totals SET curve = 'null'"),
        edit_rows("DROP TABLE drifts"),
    ],
)
def test_an_unreadable_ledger_says_so_and_reports_no_spend(clinic, project, damage):
    add_cycle(project)
    damage(clinic.ledger_file)
    assert [(s.name, s.value) for s in scrape(project)] == [("dpops_ledger_up", 0)]


@pytest.fixture
def charge_clock():
    """Dates the charges that follow, in days from now."""
    start, offset = now(), []

    def date(_mapper, _connection, charge):
        charge.at = start + timedelta(days=offset[-1])

    event.listen(ChargeRow, "before_insert", date)
    yield start.timestamp(), offset.append
    event.remove(ChargeRow, "before_insert", date)


def test_the_forecast_is_the_day_of_the_last_payment_that_fits(project, ledger, charge_clock):
    start, go_to_day = charge_clock
    count = dpops.Gaussian(noise_multiplier=20)
    ledger.create_budget("counts", epsilon=1, delta=1e-6, typical=count)
    for day in (0, 30, 60):
        go_to_day(day)
        add_cycle(project)
        ledger.charge("counts", count, purpose="A count")
        forecast = values(project, "budget_exhaustion_timestamp_seconds")
        assert len(forecast) == (2 if day else 0)
    for budget, at in forecast.items():
        payments_that_fit = 3 / ledger.status(budget).used
        assert (at - start) / DAY == pytest.approx(30 * (payments_that_fit - 1))


def test_verdicts_are_counted_by_outcome_and_reason(project):
    add_cycle(project, outcome="blocked", reasons=["audit_failed", "audit_failed", "quality"])
    add_cycle(project, outcome="blocked", reasons=["quality"])
    assert values(project, "verdict_reasons_total", "reason") == {"audit_failed": 1, "quality": 2}
    assert values(project, "blocked", "reason") == {"quality": 1}
    add_cycle(project)
    assert values(project, "blocked") == {}
    counts = values(project, "verdicts_total", "outcome")
    assert counts == {"pass": 1, "blocked": 2, "awaiting_approval": 0}


def test_an_approval_waits_until_someone_decides(clinic, project):
    asked = time.time()
    add_cycle(project, outcome="awaiting_approval", reasons=["approval"])
    assert values(project, "approval_waiting") == {"patients": 1}
    since = values(project, "approval_requested_timestamp_seconds")["patients"]
    assert asked <= since <= time.time()
    clinic("reject", "--name", "ada", "--reason", AWKWARD)
    assert values(project, "approval_waiting") == {"patients": 0}
    assert values(project, "approval_requested_timestamp_seconds") == {}
    assert "rejected" in values(project, "blocked", "reason")


def test_a_failed_audit_shows_before_and_after_deployment(project):
    serving = add_cycle(project)
    add_cycle(project, attack=0.7, outcome="blocked", reasons=["audit_failed"])
    assert values(project, "audit_failed", "model") == {"serving": 0, "newest": 1}
    add_audit(project, serving, attack=0.7)
    assert values(project, "audit_failed", "model") == {"serving": 1, "newest": 1}
    add_cycle(project)
    assert values(project, "audit_failed", "model") == {"serving": 0, "newest": 0}


@pytest.mark.parametrize(
    ("figure", "after", "drop"),
    [("auc", 0.7, 0.08), ("auc", 0.79, 0), ("auc", 0.9, 0), ("mae", 0.9, 0.08), ("mae", 0.7, 0)],
)
def test_quality_drops_only_beyond_both_intervals(project, figure, after, drop):
    for value in (0.5, 0.8, after):
        add_cycle(project, quality={figure: value})
    assert values(project, "model_quality", "figure") == {figure: after}
    assert values(project, "model_quality_drop", "figure") == {figure: pytest.approx(drop)}


def test_privacy_drift_is_the_trend_that_the_pages_show(project):
    for attack in [0.59] * 3 + [0.5] * trend.MAX_MODELS:
        digest = add_cycle(project, attack=attack)
    add_audit(project, digest, attack=0.9)
    assert values(project, "attack_auc_change") == {"patients": pytest.approx(0)}
    assert values(project, "attack_auc_rising") == {"patients": 0}
    add_cycle(project, attack=0.58)
    with lock.open_ledger(project).read() as session:
        shown = trend.of_project(session, project.name)
    assert values(project, "attack_auc_change") == {"patients": shown.change.value}
    assert values(project, "attack_auc_rising") == {"patients": 1}


def test_only_a_deployment_or_a_check_that_finds_no_drift_is_a_success(project):
    add_cycle(project, outcome="blocked", reasons=["quality"])
    assert values(project, "last_success_timestamp_seconds") == {}
    add_cycle(project)
    add_drift(project, "drift")
    success = values(project, "last_success_timestamp_seconds")
    assert success == values(project, "last_deployment_timestamp_seconds")
    add_drift(project, "stable")
    success = values(project, "last_success_timestamp_seconds")
    assert success == values(project, "drift_timestamp_seconds")
    assert values(project, "drift", "outcome") == {"drift": 0, "stable": 1, "too_little_data": 0}
