import subprocess

from dpops.sources.files import project_files


def test_a_file_that_matches_under_two_names_is_read_once(clinic):
    (clinic.folder / "visits/latest.csv").symlink_to("1.csv")
    assert len(project_files(clinic.project)) == 1


def test_git_takes_the_lock_and_leaves_the_ledger(clinic):
    clinic("init")
    subprocess.run(["git", "init", "-q"], cwd=clinic.folder, check=True)
    added = subprocess.check_output(["git", "add", "-n", "."], cwd=clinic.folder, text=True)
    assert "dpops.lock" in added
    assert "ledger.db" not in added


def test_metrics_count_cycles_as_the_project_file_now_plans_them(clinic):
    clinic("init")
    metrics = clinic.edit("cycles = 3", "cycles = 30")("metrics").out
    assert 'dpops_budget_cycles_left{budget="patients"} 30.0' in metrics


def test_a_budget_of_rows_takes_no_person_column(clinic):
    assert "protects rows" in clinic.edit("cycles = 3", 'cycles = 3\nunit = "row"')("init").err
