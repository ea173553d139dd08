import re

import pytest
import yaml

from dpops.monitoring.metrics.names import HELP
from tests.monitoring.deploy_files import DEPLOY, ROOT, dashboard, rules, run

CASES = sorted(DEPLOY.glob("prometheus/tests/*.yml"))
ALERTS = [rule for rule in rules() if "alert" in rule]


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.stem)
def test_the_rules_pass_their_cases(file):
    ran = run("promtool", "test", "rules", file)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_each_alert_has_a_case_that_fires_and_a_runbook_entry(rule):
    tests = [test for file in CASES for test in yaml.safe_load(file.read_text())["tests"]]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    assert any(case["exp_alerts"] for case in cases if case["alertname"] == rule["alert"])
    file, _, anchor = rule["annotations"]["runbook"].partition("#")
    assert anchor == rule["alert"].lower()
    assert f"\n### {rule['alert']}\n" in (ROOT / file).read_text(encoding="utf-8")


def test_rules_and_panels_name_only_metrics_that_exist():
    queries = [*rules(), *(query for panel in dashboard()["panels"] for query in panel["targets"])]
    named = {name for query in queries for name in re.findall(r"(?<!:)dpops_(\w+)", query["expr"])}
    assert named - HELP.keys() == {"ledger_up"}
