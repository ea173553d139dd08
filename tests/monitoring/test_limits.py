from pathlib import Path

from dpops.monitoring.report.limits import LIMITS

ROOT = Path(__file__).parents[2]


def test_the_manual_states_the_limits_that_the_report_states():
    section = (ROOT / "docs/promise.md").read_text().partition("## Where it stops")[2]
    rows = [line for line in section.replace("`", "").splitlines() if line.startswith("| ")]
    assert rows[1:] == [f"| {limit.not_covered} | {limit.advice} |" for limit in LIMITS]
    assert "(docs/promise.md#where-it-stops)" in (ROOT / "README.md").read_text()
