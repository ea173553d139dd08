"""Decides whose rows a charge may read, and which block each person is in."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from dpops.data import pseudonyms
from dpops.data.pseudonyms import Pseudonyms
from dpops.data.table import Table
from dpops.errors import InputError
from dpops.ledger import people
from dpops.ledger.tables import BudgetRow
from dpops.project.project import Project


@dataclass(frozen=True)
class PersonFilter:
    """Decides whose rows a charge may read. Ids are compared as keyed hashes.

    People who opted out are always excluded. If the budget renews, only the listed groups are
    included, and people who are in no group yet if the filter `admits_newcomers`.

    Attributes:
        salt: With a person's id, it decides whether they are held out.
        key: The key of the hashes. It is None if there is nobody to look for.
    """

    salt: str = field(repr=False)
    holdout_share: float
    key: bytes | None = field(default=None, repr=False)
    context: str = ""
    excluded: tuple[bytes, ...] = field(default=(), repr=False)
    included: tuple[bytes, ...] | None = field(default=None, repr=False)
    admits_newcomers: bool = False

    @classmethod
    def from_budget(
        cls,
        session: Session,
        project: Project,
        budget: BudgetRow,
        groups: Collection[str] | None = None,
    ) -> "PersonFilter":
        """Build the filter from the budget's opt-outs and, if it renews, the `groups` to read.

        Raises:
            InputError: People have opted out, but only under another id scheme than the project's.
        """
        ids = project.settings.ids
        excluded = [row.people for row in budget.opt_outs if row.ids == ids]
        if ids and budget.opt_outs and not excluded:
            raise InputError(
                f'People have opted out of the budget "{budget.name}" by their '
                f'"{budget.opt_outs[0].ids}", and this project knows people by "{ids}".\n  If '
                "those are the same ids, say so in [budget] ids. If not, list people here too."
            )
        if groups is None and not excluded:
            return cls(budget.salt, budget.holdout_share)
        key, context = people.key(session), context_of(budget, ids)
        included = None
        if groups is not None:
            excluded += [group.people for group in budget.groups if group.name not in groups]
            included = tuple(group.people for group in budget.groups if group.name in groups)
        return cls(budget.salt, budget.holdout_share, key, context, tuple(excluded), included)

    def hashed(self, table: Table) -> Pseudonyms:
        """Return the keyed hash of each person in the table, in the order of `Table.people`."""
        assert self.key
        return pseudonyms.of_ids(table.people(), self.key, self.context)

    def classify(self, present: Pseudonyms) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return two masks: the people who may be read, and the newcomers who are in no group."""
        allowed = ~pseudonyms.among(present, self.excluded)
        known = allowed if self.included is None else pseudonyms.among(present, self.included)
        return allowed & known, allowed & ~known

    def apply(self, table: Table) -> Pseudonyms | None:
        """Remove everyone else's rows from the table, and return the newcomers that it admits."""
        if not self.key:
            return None
        known, new = self.classify(present := self.hashed(table))
        table.keep_people(known | new if self.admits_newcomers else known)
        return present[new] if self.admits_newcomers else None


def unmatched_opt_outs(project: Project, budget: BudgetRow) -> list[str]:
    """Return a warning if people have opted out under an id scheme that is not this project's."""
    return [
        f'People have opted out by their "{ids}", which this project does not know. List them '
        "here too, or delete their rows."
        for ids in sorted({row.ids for row in budget.opt_outs} - {project.settings.ids})[:1]
    ]


def context_of(budget: BudgetRow, ids: str | None) -> str:
    """Return the string that makes pseudonyms specific to one budget and one id scheme."""
    return f"{budget.salt} {ids}"
