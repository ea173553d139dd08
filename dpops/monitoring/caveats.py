"""Warnings that qualify a budget's guarantee, shown on the pages and in the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dpops.gate.findings import UNKNOWN_START
from dpops.ledger.budgets import BudgetStatus
from dpops.monitoring.budget_history import Terms
from dpops.monitoring.formatting import epsilon, setting
from dpops.monitoring.history import Payment
from dpops.monitoring.parties import PartyTable


@dataclass(frozen=True)
class Flag:
    """A warning, with a `code` for programs and a `text` for people."""

    code: str
    text: str


def of_budget(
    budget: BudgetStatus, terms: Terms, paid: Sequence[Payment], table: PartyTable
) -> Iterator[Flag]:
    """Yield every warning that applies to a budget. Payments are numbered from 1."""
    if budget.overdrawn:
        yield Flag("overdrawn", "The budget is overdrawn: its limit is no longer a guarantee.")
    yield from _amendments(terms)
    yield from _late_releases(paid)
    if external := [number for number, one in enumerate(paid, 1) if one.unknown_start]:
        yield Flag("unknown_start", f"{UNKNOWN_START} This applies to {_numbers(external)}.")
    for party in table.parties:
        if party.past_allowance:
            allowed = f"its allowance of {setting(party.allowance)}" if party.allowance else None
            yield Flag(
                "past_allowance",
                f"“{party.name}” has received ε = {epsilon(party.epsilon)}, "
                + (f"and is past {allowed}." if allowed else "and has no allowance."),
            )
    for one in terms.recoveries:
        what = (
            "replaced the ledger's lost witness, so charges lost before then would not show"
            if one.new_witness
            else f"recovered the ledger from an older copy (charges put back: {one.charges:,})"
        )
        yield Flag("recovered", f"On {one.at:%Y-%m-%d}, {one.name} {what}. Reason: {one.reason}")


def _amendments(terms: Terms) -> Iterator[Flag]:
    before = terms.first_epsilon
    for one in terms.amendments:
        who = f"On {one.at:%Y-%m-%d}, {one.name}"
        if one.epsilon:
            yield Flag(
                "limit_raised",
                f"{who} raised the limit from ε = {setting(before)} to {setting(one.epsilon)}. "
                "A raised limit holds as a bound only if that ceiling did not depend on results "
                f"seen before. Reason: {one.reason}",
            )
            before = one.epsilon
        if one.delta:
            yield Flag(
                "limit_raised", f"{who} raised δ to {setting(one.delta)}. Reason: {one.reason}"
            )
        if one.purposes:
            listed = ", ".join(f"“{purpose}”" for purpose in one.purposes)
            yield Flag(
                "purposes_changed",
                f"{who} changed the allowed purposes to {listed}. Reason: {one.reason}",
            )


def _late_releases(paid: Sequence[Payment]) -> Iterator[Flag]:
    numbered = list(enumerate(paid, 1))
    if late := [number for number, one in numbered if one.happened]:
        yield Flag(
            "recorded_afterwards",
            f"Recorded only after the release, when the budget could not refuse: {_numbers(late)}.",
        )
    if disallowed := [number for number, one in numbered if not one.purpose_allowed]:
        yield Flag(
            "purpose_not_allowed",
            f"Released for a purpose that the budget did not allow: {_numbers(disallowed)}.",
        )


def _numbers(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"no. {', '.join(map(str, numbers[:10]))}{more}"
