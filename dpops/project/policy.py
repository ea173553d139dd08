"""The `[gate]` table: what a model must show before it ships."""

from collections.abc import Callable
from typing import Annotated, Self

from pydantic import Field, StrictBool, model_validator

from dpops.project.section import Count, Name, Number, Section, casefolded

_Proportion = Annotated[Number, Field(ge=0, le=1)]


class Policy(Section):
    min_auc: _Proportion | None = None
    min_accuracy: _Proportion | None = None
    max_mae: Annotated[Number, Field(gt=0)] | None = None
    max_attack_auc: Annotated[Number, Field(ge=0.5, le=1)] = 0.6
    allow_inconclusive: StrictBool = False
    approvals: Annotated[Count, Field(ge=0, le=20)] = 0
    approvers: tuple[Name, ...] | None = None
    approval_days: Annotated[Number, Field(gt=0, le=3650)] = 7.0
    authenticated_only: StrictBool = False

    @model_validator(mode="after")
    def _enough_approvers(self) -> Self:
        if (
            self.approvers is not None
            and len(set(map(casefolded, self.approvers))) < self.approvals
        ):
            raise ValueError("lists fewer approvers than the approvals that it asks for")
        return self

    def lists(self, name: str) -> bool:
        """Whether this person may approve. Without a list, anyone may."""
        return self.approvers is None or casefolded(name) in map(casefolded, self.approvers)

    def others(self, starter: str) -> list[str] | None:
        """Who may approve a cycle that this person started. None means anyone else."""
        if self.approvers is None:
            return None
        distinct = {casefolded(name): name for name in self.approvers}
        return [name for key, name in distinct.items() if key != casefolded(starter)]

    def can_be_met(self, starter: str) -> bool:
        """Whether enough approvers are left for a cycle that this person started."""
        return (others := self.others(starter)) is None or len(others) >= self.approvals

    def tightened_to(self, other: "Policy") -> "Policy":
        """This policy, with each setting that the other holds more strictly taken from it."""
        approvers = other.approvers
        if self.approvers is not None:
            approvers = tuple(filter(other.lists, self.approvers))
        return self.model_copy(
            update={
                "min_auc": _stricter(max, self.min_auc, other.min_auc),
                "min_accuracy": _stricter(max, self.min_accuracy, other.min_accuracy),
                "max_mae": _stricter(min, self.max_mae, other.max_mae),
                "max_attack_auc": min(self.max_attack_auc, other.max_attack_auc),
                "allow_inconclusive": self.allow_inconclusive and other.allow_inconclusive,
                "approvals": max(self.approvals, other.approvals),
                "approvers": approvers,
                "approval_days": min(self.approval_days, other.approval_days),
                "authenticated_only": self.authenticated_only or other.authenticated_only,
            }
        )


def _stricter(pick: Callable[[list[float]], float], *limits: float | None) -> float | None:
    given = [limit for limit in limits if limit is not None]
    return pick(given) if given else None
