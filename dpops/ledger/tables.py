"""The ledger's tables. A change here needs a migration, and `REVISION` must name it."""

import secrets
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, Double, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from dpops.accounting.curve import Curve
from dpops.accounting.filter import Filter
from dpops.accounting.mechanisms import Mechanism
from dpops.ledger.column_types import CurveJson, MechanismJson, UtcTime

REVISION = "0001"
# Everything is hash-chained and append-only, except these tables and columns marked `CHANGES`.
UNCHAINED = ("totals", "aliases", "links", "moves")
CHANGES = {"changes": True}


def now() -> datetime:
    return datetime.now(UTC)


def new_token() -> str:
    return secrets.token_hex(16)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: UtcTime,
        Curve: CurveJson,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class _Event:
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-2)
    at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


class IdentityRow(_Event, Base):
    """The single row that holds this ledger's unique id."""

    __tablename__ = "ledger_identity"
    identity: Mapped[str]


class LinkRow(Base):
    """A link of the hash chain, and the ids of the rows that it covers, by table."""

    __tablename__ = "links"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    rows: Mapped[dict[str, Any]]
    digest: Mapped[str]


class MoveRow(_Event, Base):
    """Records that this ledger was copied to another database and may no longer be used."""

    __tablename__ = "moves"
    place: Mapped[str]


class _Signed(_Event):
    """A decision, with who made it and why. The name is not authenticated."""

    name: Mapped[str]
    reason: Mapped[str]


class RecoveryRow(_Signed, Base):
    """Records that lost charges were restored, or that a lost witness was replaced."""

    __tablename__ = "recoveries"
    charges: Mapped[int]
    new_witness: Mapped[bool]


class KeyRow(_Event, Base):
    """The SHA-256 of the key under which people's ids are hashed."""

    __tablename__ = "people_keys"
    fingerprint: Mapped[str]


class BudgetRow(_Event, Base):
    """A budget. The `first_` columns are its original terms; the properties apply amendments."""

    __tablename__ = "budgets"
    name: Mapped[str] = mapped_column(unique=True)
    first_epsilon: Mapped[float]
    first_delta: Mapped[float]
    first_delta_aside: Mapped[float]
    renyi_order: Mapped[int]
    unit: Mapped[str]
    ids: Mapped[str | None]
    salt: Mapped[str]
    holdout_share: Mapped[float]
    rationale: Mapped[str]
    first_purposes: Mapped[list[Any] | None]
    renews: Mapped[bool]
    # One cycle's fraction of the unreserved budget. Only forecasts use it.
    cycle_share: Mapped[float | None] = mapped_column(info=CHANGES)
    # The share of the room that cycles leave for drift checks, and the share that checks took.
    drift_share: Mapped[float] = mapped_column(default=0.0, info=CHANGES)
    drift_used: Mapped[float] = mapped_column(default=0.0, info=CHANGES)
    totals: Mapped[list["TotalRow"]] = relationship(lazy="selectin")
    amendments: Mapped[list["AmendmentRow"]] = relationship(
        lazy="selectin", back_populates="budget", order_by="AmendmentRow.id"
    )
    allowances: Mapped[list["AllowanceRow"]] = relationship(
        back_populates="budget", order_by="AllowanceRow.id"
    )
    groups: Mapped[list["GroupRow"]] = relationship(back_populates="budget", order_by="GroupRow.id")
    opt_outs: Mapped[list["OptOutRow"]] = relationship(back_populates="budget")

    @property
    def epsilon(self) -> float:
        return max([self.first_epsilon, *(row.epsilon or 0 for row in self.amendments)])

    @property
    def delta(self) -> float:
        return max([self.first_delta, *(row.delta or 0 for row in self.amendments)])

    @property
    def delta_aside(self) -> float:
        """The δ reserved for approximate-DP releases.

        Any increase in δ is added to it, so the Rényi filter's own δ never changes.
        """
        return self.first_delta_aside + (self.delta - self.first_delta)

    @property
    def purposes(self) -> list[str] | None:
        """The allowed purposes, as last amended. None allows any."""
        listed = (row.purposes for row in reversed(self.amendments) if row.purposes)
        return next(listed, self.first_purposes)

    @property
    def latest_rationale(self) -> str:
        later = (row.reason for row in reversed(self.amendments) if row.is_rationale)
        return next(later, self.rationale)

    @property
    def limit(self) -> Filter:
        return Filter(self.epsilon, self.delta, self.renyi_order, self.delta_aside)


class _OfBudget:
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"), index=True)


class AmendmentRow(_Signed, _OfBudget, Base):
    """A higher limit, other purposes, or both. With neither, its reason is a new rationale."""

    __tablename__ = "amendments"
    epsilon: Mapped[float | None]
    delta: Mapped[float | None]
    purposes: Mapped[list[Any] | None]
    budget: Mapped[BudgetRow] = relationship(back_populates="amendments")

    @property
    def is_rationale(self) -> bool:
        return not (self.epsilon or self.delta or self.purposes)


class AllowanceRow(_Signed, _OfBudget, Base):
    """A party's allowance, which replaces any earlier one."""

    __tablename__ = "allowances"
    party: Mapped[str]
    epsilon: Mapped[float]
    renyi_order: Mapped[int]
    budget: Mapped[BudgetRow] = relationship(back_populates="allowances")


class GroupRow(_Event, _OfBudget, Base):
    """The people who were first read by the same charge, as concatenated keyed hashes."""

    __tablename__ = "groups"
    name: Mapped[str] = mapped_column(unique=True)
    people: Mapped[bytes] = mapped_column(deferred=True)
    drift_used: Mapped[float] = mapped_column(default=0.0, info=CHANGES)
    budget: Mapped[BudgetRow] = relationship(back_populates="groups")


class OptOutRow(_Event, _OfBudget, Base):
    """People who have opted out and may no longer be read, stored as in `GroupRow`."""

    __tablename__ = "opt_outs"
    ids: Mapped[str]
    people: Mapped[bytes] = mapped_column(deferred=True)
    budget: Mapped[BudgetRow] = relationship(back_populates="opt_outs")


class TotalRow(Base):
    """The running sum of a block's entries, so that a charge never reads the history."""

    __tablename__ = "totals"
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"), primary_key=True)
    # Empty for the budget's own total; otherwise the sum is of what this party received.
    party: Mapped[str] = mapped_column(primary_key=True)
    block: Mapped[str] = mapped_column(primary_key=True)
    curve: Mapped[Curve]


class ProjectRow(_Event, Base):
    """Ties a project to its budget, so that renaming the budget cannot reset its spend."""

    __tablename__ = "projects"
    name: Mapped[str] = mapped_column(unique=True)
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"))
    budget: Mapped[BudgetRow] = relationship()


class CycleRow(_Event, Base):
    """One retraining of a project. `key` is its idempotency key."""

    __tablename__ = "cycles"
    __table_args__ = (UniqueConstraint("project", "key"),)
    project: Mapped[str] = mapped_column(ForeignKey("projects.name"))
    key: Mapped[str]
    started_by: Mapped[str | None]
    charges: Mapped[list["ChargeRow"]] = relationship(
        back_populates="cycle", order_by="ChargeRow.id"
    )

    def charge_for(self, stage: str) -> "ChargeRow":
        return next(charge for charge in self.charges if charge.stage == stage)


class AliasRow(Base):
    """Another key for a cycle: that of a run which resumed it, or found nothing changed."""

    __tablename__ = "aliases"
    project: Mapped[str] = mapped_column(ForeignKey("projects.name"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    cycle_id: Mapped[int] = mapped_column(ForeignKey("cycles.id"))
    unchanged: Mapped[bool]
    cycle: Mapped[CycleRow] = relationship()


class ChargeRow(_Event, Base):
    """The payment for one result."""

    __tablename__ = "charges"
    __table_args__ = (UniqueConstraint("budget_id", "key"), Index(None, "budget_id", "at"))
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"))
    key: Mapped[str | None]
    purpose: Mapped[str]
    cycle_id: Mapped[int | None] = mapped_column(ForeignKey("cycles.id"), index=True)
    stage: Mapped[str | None]
    # Names the charge in the witness. Charges that paid for one result together share a `joint`.
    token: Mapped[str] = mapped_column(unique=True, default=new_token)
    joint: Mapped[str | None] = mapped_column(index=True)
    # What dpops used it for, if not a cycle: a drift check, an audit or a count.
    note: Mapped[str | None]
    source: Mapped[str | None]
    # The names of the groups that it reads. None is everyone, now and later.
    groups: Mapped[list[Any] | None]
    # Recorded after the release, and so not checked against the limit.
    happened: Mapped[bool] = mapped_column(default=False)
    budget: Mapped[BudgetRow] = relationship()
    cycle: Mapped[CycleRow | None] = relationship(back_populates="charges")
    entries: Mapped[list["EntryRow"]] = relationship(lazy="selectin", order_by="EntryRow.id")
    claim: Mapped["ClaimRow | None"] = relationship(back_populates="charge")
    receipts: Mapped[list["ReceiptRow"]] = relationship(back_populates="charge")


class EntryRow(Base):
    """One mechanism of a charge, and the block whose people it reads."""

    __tablename__ = "entries"
    id: Mapped[int] = mapped_column(primary_key=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), index=True)
    name: Mapped[str]
    block: Mapped[str]
    mechanism: Mapped[Mechanism] = mapped_column(MechanismJson)
    curve: Mapped[Curve]


class ClaimRow(_Event, Base):
    """Records that a charge has been used for its one result."""

    __tablename__ = "claims"
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    # A token, to detect a second result from a restored ledger. None if recovery presumed one.
    result: Mapped[str | None]
    charge: Mapped[ChargeRow] = relationship(back_populates="claim")


class ReceiptRow(_Event, Base):
    """Records that a party has received the result of a charge."""

    __tablename__ = "receipts"
    __table_args__ = (UniqueConstraint("charge_id", "party"),)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"))
    party: Mapped[str]
    charge: Mapped[ChargeRow] = relationship(back_populates="receipts")


class CountRow(_Event, Base):
    """The noised number of people in a project's files who had room for a cycle."""

    __tablename__ = "counts"
    project: Mapped[str] = mapped_column(index=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    # The group that the same charge made, which is the newest one that the cycle reads.
    newest_group: Mapped[str] = mapped_column(unique=True)
    with_room: Mapped[dict[str, Any]]
    needed: Mapped[int]
    fingerprint: Mapped[str]


class ModelRow(_Event, Base):
    """A trained model, with its card and an archive of its files."""

    __tablename__ = "models"
    digest: Mapped[str] = mapped_column(unique=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    # The ids of every charge that the model descends from, and the ε of them together.
    lineage: Mapped[list[Any]]
    epsilon: Mapped[float]
    card: Mapped[dict[str, Any]]
    fingerprint: Mapped[str | None]
    training_audit: Mapped[dict[str, Any] | None]
    archive: Mapped[bytes] = mapped_column(deferred=True)
    charge: Mapped[ChargeRow] = relationship()
    measurements: Mapped[list["MeasurementRow"]] = relationship(order_by="MeasurementRow.id")
    deployments: Mapped[list["DeploymentRow"]] = relationship(back_populates="model")


class MeasurementRow(_Event, Base):
    """A `Measurement` of a model, and optionally the `Profile` of its training data."""

    __tablename__ = "measurements"
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), index=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    figures: Mapped[dict[str, Any]]
    profile: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class DriftRow(_Event, Base):
    """A comparison with the deployed model's data, made in a cycle or between cycles."""

    __tablename__ = "drifts"
    project: Mapped[str] = mapped_column(index=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    cycle_id: Mapped[int | None] = mapped_column(ForeignKey("cycles.id"))
    figures: Mapped[dict[str, Any]]
    # Digests of the names and times of the files that a check between cycles read.
    files: Mapped[list[Any]] = mapped_column(default=list)


class VerdictRow(_Event, Base):
    """A verdict of the gate or, if it has no model, a cycle that the budget refused."""

    __tablename__ = "verdicts"
    __table_args__ = (Index(None, "project", "model_id"),)
    project: Mapped[str]
    model_id: Mapped[int | None] = mapped_column(ForeignKey("models.id"))
    outcome: Mapped[str]
    reasons: Mapped[list[Any]]
    policy: Mapped[dict[str, Any]]


class DeploymentRow(_Event, Base):
    """One numbered version of a project's model at its target."""

    __tablename__ = "deployments"
    __table_args__ = (UniqueConstraint("project", "version"),)
    project: Mapped[str]
    version: Mapped[int]
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), index=True)
    path: Mapped[str]
    rollback: Mapped[bool]
    model: Mapped[ModelRow] = relationship(back_populates="deployments")


class PolicyRow(_Event, Base):
    """The gate's policy for a project, from this time on."""

    __tablename__ = "policies"
    project: Mapped[str] = mapped_column(index=True)
    policy: Mapped[dict[str, Any]]
    # The digest that was approved, if this policy is looser than the last and needed approval.
    digest: Mapped[str | None]


class ApprovalRow(_Event, Base):
    """A person's approval or rejection of a model or a policy change, identified by digest."""

    __tablename__ = "approvals"
    __table_args__ = (Index(None, "project", "digest"),)
    project: Mapped[str]
    digest: Mapped[str]
    approved: Mapped[bool]
    name: Mapped[str]
    reason: Mapped[str]
    # What authenticated the name. None means that it was not authenticated.
    authenticated_by: Mapped[str | None]
