"""`dpops --help`: the commands in sections, with a line for each."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Start": {
        "demo": "Retrain on generated patients until the budget is spent.",
        "new": "Draft a project file from the data's columns.",
        "plan": "Show the noise and the precision to expect.",
        "tradeoff": "Show quality against ε.",
        "init": "Create the ledger and the budget, or join them.",
    },
    "Train and use": {
        "run": "Run a cycle: check, charge, train, measure, gate, deploy.",
        "stage": "Run one stage of a cycle.",
        "worker": "Run the train stage on several machines.",
        "site": "Take part in training across sites.",
        "drift": "Compare new data with the deployed model's.",
        "predict": "Score a file with the serving model.",
        "explain": "Show what each feature does to the score.",
        "sample": "Draw rows from a deployed synthetic table.",
    },
    "Release": {
        "gate": "Check whether a model may be deployed.",
        "audit": "Run membership attacks on any model.",
        "approve": "Approve a model for deployment.",
        "reject": "Keep a model from being deployed.",
        "deploy": "Publish a model that the gate passes.",
        "rollback": "Publish an earlier model again.",
    },
    "Watch": {
        "status": "Show what is spent, and what is serving.",
        "history": "List what the budget has paid for.",
        "report": "Write the evidence for an impact assessment.",
        "serve": "Serve the pages, a JSON API and /metrics.",
        "metrics": "Print the metrics for Prometheus.",
    },
    "Other tools and parties": {
        "spend": "Pay for a release that another tool makes.",
        "allow": "Give a party an allowance.",
        "share": "Export a model for a party.",
        "parties": "Show what each party has received.",
    },
    "Keep the ledger": {
        "amend": "Raise a budget's limit, or set its purposes.",
        "opt-out": "Exclude people from future charges.",
        "verify": "Check the hash chain, the witness and the totals.",
        "recover": "Recover lost charges from the witness.",
        "copy": "Move the ledger to another database.",
    },
}


class Overview(TyperGroup):
    """A command group whose help lists the commands under the headings of `SECTIONS`."""

    # Typer's own sections need its markup mode, which would swallow "[gate]" in a help text.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, lines in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), line) for name, line in lines.items()])
