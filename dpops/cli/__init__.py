"""The `dpops` command."""

import sys

import typer

from dpops.cli import (
    amend,
    approval,
    audit,
    budget,
    cycle,
    demo,
    deploy,
    drift,
    explain,
    ledger,
    new,
    parties,
    plan,
    report,
    sample,
    serve,
    site,
    spend,
    tradeoff,
)
from dpops.cli.console import BAD_INPUT, BLOCKED, complain
from dpops.cli.overview import Overview
from dpops.errors import Blocked, DpopsError

INTERRUPTED = 130

# Typer's own tracebacks can show local variables, which here would be people's rows.
app = typer.Typer(
    cls=Overview,
    help="Retrain models on personal data, within a cumulative privacy budget.",
    epilog="dpops COMMAND --help gives a command's options.",
    no_args_is_help=True,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(demo.demo, new.new, plan.plan, budget.init, cycle.run, cycle.stage, cycle.worker),
    *(budget.status, budget.history, budget.metrics, cycle.predict, audit.audit),
    *(drift.drift, explain.explain, sample.sample, tradeoff.tradeoff),
    *(deploy.gate, approval.approve, approval.reject, deploy.deploy, deploy.rollback),
    *(serve.serve, report.report, site.site),
    *(parties.allow, parties.share, parties.parties),
    *(amend.amend, amend.opt_out, ledger.verify, ledger.recover, ledger.copy),
):
    app.command()(command)
app.add_typer(spend.app, name="spend")


def main() -> None:
    """Run the command line, and turn a `DpopsError` into a message and an exit status."""
    try:
        app()
    except DpopsError as error:
        blocked = isinstance(error, Blocked)
        complain("Blocked" if blocked else "Error", str(error))
        sys.exit(BLOCKED if blocked else BAD_INPUT)
    except RuntimeError as error:
        # Typer handles Ctrl-C, but DuckDB wraps it in a RuntimeError during a query.
        if not isinstance(error.__cause__, KeyboardInterrupt):
            raise
        sys.exit(INTERRUPTED)
