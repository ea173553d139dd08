"""The gate's answer."""

from dataclasses import dataclass
from typing import Literal

from dpops.project.policy import Policy

Outcome = Literal["pass", "blocked", "awaiting_approval"]


@dataclass(frozen=True)
class Reason:
    """Why a model may not ship: a code for machines and a sentence for people."""

    code: str
    text: str


@dataclass(frozen=True)
class Finding:
    """What one kind of evidence says: `attacks`, `canaries` or checks of the `trainer`.

    A caveat blocks nothing. The only one is about the `start`: the first weights of training.
    """

    kind: str
    outcome: Literal["pass", "fail", "inconclusive", "missing", "not_applicable", "caveat"]
    text: str


@dataclass(frozen=True)
class Verdict:
    """The gate's answer for one model at one moment. Deploying always asks the gate again."""

    digest: str
    policy: Policy
    objections: tuple[Reason, ...]
    evidence: tuple[Finding, ...] = ()

    @property
    def outcome(self) -> Outcome:
        if not self.objections:
            return "pass"
        only_waiting = all(reason.code == "approval" for reason in self.objections)
        return "awaiting_approval" if only_waiting else "blocked"

    @property
    def passed(self) -> bool:
        return not self.objections

    @property
    def up_to_people(self) -> bool:
        """Whether nothing but approvals and rejections stands in the way."""
        return all(reason.code in ("approval", "rejected") for reason in self.objections)

    @property
    def reasons(self) -> tuple[str, ...]:
        return tuple(reason.text for reason in self.objections)
