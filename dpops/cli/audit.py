"""The audit command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from dpops import extras
from dpops.cli.console import (
    BLOCKED,
    DEFAULT_PROJECT,
    AsJson,
    ProjectFile,
    announce,
    print_json,
    print_table,
    say,
)
from dpops.project.policy import Policy

_NOT_PRIVATE = "these figures are exact. Treat them as raw data; nothing was charged or stored."


def audit(
    members: Annotated[Path, typer.Option(metavar="FILE", help="People who were trained on.")],
    non_members: Annotated[Path, typer.Option(metavar="FILE", help="People who were not.")],
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A model. Without it, each file has a loss column."),
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="No noise, charge or project.")] = False,
    share: Annotated[float | None, typer.Option(help="The budget share to spend.")] = None,
    label: Annotated[
        str | None, typer.Option(help="Another tool's model: the label column.")
    ] = None,
    positive: Annotated[str | None, typer.Option(help="Its positive value; by default 1.")] = None,
    feature: Annotated[
        list[str] | None, typer.Option(help="A column of its input matrix; repeat in order.")
    ] = None,
    epsilon: Annotated[
        float | None, typer.Option(help="With --exact: a claimed ε to test.")
    ] = None,
    delta: Annotated[float, typer.Option(help="With --exact: the δ of bounds on ε.")] = 1e-6,
    max_attack_auc: Annotated[float, typer.Option(help="With --exact.")] = Policy().max_attack_auc,
    decimal: Annotated[Literal[".", ","], typer.Option(help="With --exact.")] = ".",
    file: ProjectFile = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Run membership inference attacks on a model. Exits 3 unless it passes."""
    extras.require("data")
    from dpops.operations.audit import run_audit

    found = run_audit(
        members,
        non_members,
        model=model,
        exact=exact,
        project=file,
        share=share,
        label=label,
        positive=positive,
        features=feature or (),
        epsilon=epsilon,
        delta=delta,
        max_attack_auc=max_attack_auc,
        decimal=decimal,
    )
    if as_json:
        print_json(found)
    else:
        print_table(
            ["Attack", "AUC", "Advantage", "Hits at 1% false", "At 0.1%", "ε ≥"],
            (
                [
                    attack.name + (f", class {attack.of_class}" if attack.of_class else ""),
                    attack.auc,
                    f"{attack.advantage.value:.3f}",
                    *(f"{attack.true_positive_rate[r].value:.2%}" for r in ("0.01", "0.001")),
                    f"{attack.epsilon_lower_bound:.2f}",
                ]
                for attack in (*found.attacks, *found.by_class)
            ),
        )
        say()
        announce(
            found.verdict.title(), f"{found.reason}.", "green" if found.verdict == "pass" else "red"
        )
        if not found.private:
            announce("Not private", _NOT_PRIVATE, "yellow")
    raise typer.Exit(0 if found.verdict == "pass" else BLOCKED)
