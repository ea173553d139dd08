"""The `[gate]` table: the requirements that a model must meet to be deployed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, model_validator

from dpops.errors import LedgerError
from dpops.project.section import Count, Name, Number, Section, casefolded

_Proportion = Annotated[Number, Field(ge=0, le=1)]
# These keys are in every policy's digest. A later key is there only if it is set, so that adding
# one does not void the approvals of a change that is waiting for them.
_FIRST_KEYS = 9


@dataclass(frozen=True)
class Stricter:
    """Marks a `[gate]` setting with the function that gives the stricter of two of its values.

    Every setting must have one, so that a looser value can be detected and held for approval.
    """

    pick: Callable[[Any, Any], Any]


def _common_names(own: Sequence[str], other: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in own if casefolded(name) in map(casefolded, other))


class Policy(Section):
    """The gate's settings. A setting that is None sets no limit."""

    min_auc: Annotated[_Proportion | None, Stricter(max)] = None
    min_accuracy: Annotated[_Proportion | None, Stricter(max)] = None
    max_mae: Annotated[Annotated[Number, Field(gt=0)] | None, Stricter(min)] = None
    max_attack_auc: Annotated[Number, Field(ge=0.5, le=1), Stricter(min)] = 0.6
    allow_inconclusive: Annotated[StrictBool, Stricter(min)] = False
    approvals: Annotated[Count, Field(ge=0, le=20), Stricter(max)] = 0
    approvers: Annotated[tuple[Name, ...] | None, Stricter(_common_names)] = None
    approval_days: Annotated[Number, Field(gt=0, le=3650), Stricter(min)] = 7.0
    authenticated_only: Annotated[StrictBool, Stricter(max)] = False
    max_quality_drop: Annotated[Annotated[Number, Field(ge=0)] | None, Stricter(min)] = None
    max_marginal_error: Annotated[_Proportion | None, Stricter(min)] = None

    @classmethod
    def from_ledger(cls, stored: Mapping[str, Any]) -> Self:
        """Read a stored policy. An unknown key is an error, as its limit cannot be enforced."""
        if unknown := sorted(stored.keys() - cls.model_fields.keys()):
            raise LedgerError(f"A newer dpops recorded [gate] {unknown[0]}. Upgrade dpops.")
        return cls.model_validate(stored)

    def stored_keys(self) -> set[str]:
        """The keys that are recorded in the ledger, and that the policy's digest covers."""
        first = list(type(self).model_fields)[:_FIRST_KEYS]
        return {*first, *self.model_dump(exclude_defaults=True)}

    @model_validator(mode="after")
    def _enough_approvers(self) -> Self:
        names = self.approvers
        if names is not None and len(set(map(casefolded, names))) < self.approvals:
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
        """Return a policy that has the stricter of the two policies' values for each setting."""
        stricter = {}
        for key, pick in _stricter_functions(type(self)).items():
            limits = [v for v in (getattr(self, key), getattr(other, key)) if v is not None]
            stricter[key] = reduce(pick, limits) if limits else None
        return self.model_copy(update=stricter)


def _stricter_functions(policy: type[Policy]) -> dict[str, Callable[[Any, Any], Any]]:
    markers = ((key, m) for key, field in policy.model_fields.items() for m in field.metadata)
    found = {key: marker.pick for key, marker in markers if isinstance(marker, Stricter)}
    if unguarded := policy.model_fields.keys() - found.keys():
        raise TypeError(f"The [gate] setting {unguarded.pop()} needs a Stricter marker.")
    return found
