"""The ledger's tables. A change here needs a migration, and `REVISION` must name it."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, Double, ForeignKey, Index, MetaData, Text, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from dpops.accounting.curve import Curve
from dpops.accounting.filter import Filter
from dpops.accounting.mechanisms import Mechanism
from dpops.ledger.column_types import CurveJson, MechanismJson, UtcTime

REVISION = "0001"


def now() -> datetime:
    return datetime.now(UTC)


class Table(DeclarativeBase):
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
        dict[str, Any]: JSON,
        list[Any]: JSON,
    }


class _Event:
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-2)
    at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


class IdentityRow(_Event, Table):
    """The one row that tells this ledger from every other."""

    __tablename__ = "ledger_identity"
    identity: Mapped[str]


class BudgetRow(_Event, Table):
    __tablename__ = "budgets"
    name: Mapped[str] = mapped_column(unique=True)
    epsilon: Mapped[float]
    delta: Mapped[float]
    renyi_order: Mapped[int]
    unit: Mapped[str]
    ids: Mapped[str | None]
    salt: Mapped[str]
    holdout_share: Mapped[float]
    rationale: Mapped[str]
    # Only forecasts read this: one more cycle's part of what is not set aside for drift.
    cycle_share: Mapped[float | None]
    # The share of the room that cycles leave for drift checks, and the share that checks took.
    drift_share: Mapped[float] = mapped_column(default=0.0, server_default="0")
    drift_used: Mapped[float] = mapped_column(default=0.0, server_default="0")
    totals: Mapped[list["TotalRow"]] = relationship(lazy="selectin")

    @property
    def limit(self) -> Filter:
        return Filter(self.epsilon, self.delta, self.renyi_order)


class TotalRow(Table):
    """The running sum of a block's entries, so that a charge never reads the history."""

    __tablename__ = "totals"
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"), primary_key=True)
    block: Mapped[str] = mapped_column(primary_key=True)
    curve: Mapped[Curve]


class ProjectRow(_Event, Table):
    """Ties a project to its budget, so that renaming the budget cannot start it afresh."""

    __tablename__ = "projects"
    name: Mapped[str] = mapped_column(unique=True)
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"))
    budget: Mapped[BudgetRow] = relationship()


class CycleRow(_Event, Table):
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


class AliasRow(Table):
    """Another key for a cycle: that of a run which resumed it, or found nothing changed."""

    __tablename__ = "aliases"
    project: Mapped[str] = mapped_column(ForeignKey("projects.name"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    cycle_id: Mapped[int] = mapped_column(ForeignKey("cycles.id"))
    unchanged: Mapped[bool]
    cycle: Mapped[CycleRow] = relationship()


class ChargeRow(_Event, Table):
    """The payment for one result."""

    __tablename__ = "charges"
    __table_args__ = (UniqueConstraint("budget_id", "key"), Index(None, "budget_id", "at"))
    budget_id: Mapped[int] = mapped_column(ForeignKey("budgets.id"))
    key: Mapped[str | None]
    purpose: Mapped[str]
    cycle_id: Mapped[int | None] = mapped_column(ForeignKey("cycles.id"), index=True)
    stage: Mapped[str | None]
    budget: Mapped[BudgetRow] = relationship()
    cycle: Mapped[CycleRow | None] = relationship(back_populates="charges")
    entries: Mapped[list["EntryRow"]] = relationship(lazy="selectin", order_by="EntryRow.id")
    claim: Mapped["ClaimRow | None"] = relationship()


class EntryRow(Table):
    """One mechanism of a charge, and the block whose people it reads."""

    __tablename__ = "entries"
    id: Mapped[int] = mapped_column(primary_key=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), index=True)
    name: Mapped[str]
    block: Mapped[str]
    mechanism: Mapped[Mechanism] = mapped_column(MechanismJson)
    curve: Mapped[Curve]


class ClaimRow(_Event, Table):
    """A charge has given its one result."""

    __tablename__ = "claims"
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)


class ModelRow(_Event, Table):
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


class MeasurementRow(_Event, Table):
    __tablename__ = "measurements"
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), index=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    figures: Mapped[dict[str, Any]]
    profile: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)


class DriftRow(_Event, Table):
    """A comparison with the deployed model's data, made in a cycle or between cycles."""

    __tablename__ = "drifts"
    project: Mapped[str] = mapped_column(index=True)
    charge_id: Mapped[int] = mapped_column(ForeignKey("charges.id"), unique=True)
    cycle_id: Mapped[int | None] = mapped_column(ForeignKey("cycles.id"))
    figures: Mapped[dict[str, Any]]
    # Digests of the names and times of the files that a check between cycles read.
    files: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")


class VerdictRow(_Event, Table):
    """An answer of the gate or, with no model, a cycle that the budget refused."""

    __tablename__ = "verdicts"
    __table_args__ = (Index(None, "project", "model_id"),)
    project: Mapped[str]
    model_id: Mapped[int | None] = mapped_column(ForeignKey("models.id"))
    outcome: Mapped[str]
    reasons: Mapped[list[Any]]
    policy: Mapped[dict[str, Any]]


class DeploymentRow(_Event, Table):
    __tablename__ = "deployments"
    __table_args__ = (UniqueConstraint("project", "version"),)
    project: Mapped[str]
    version: Mapped[int]
    model_id: Mapped[int] = mapped_column(ForeignKey("models.id"), index=True)
    path: Mapped[str]
    rollback: Mapped[bool]
    model: Mapped[ModelRow] = relationship(back_populates="deployments")


class PolicyRow(_Event, Table):
    """The gate's policy for a project, from this time on."""

    __tablename__ = "policies"
    project: Mapped[str] = mapped_column(index=True)
    policy: Mapped[dict[str, Any]]
    # What people approved, if this policy is looser than the one before and needed that.
    digest: Mapped[str | None]


class ApprovalRow(_Event, Table):
    """A person's yes or no to a digest: a model's, or that of a change of policy."""

    __tablename__ = "approvals"
    __table_args__ = (Index(None, "project", "digest"),)
    project: Mapped[str]
    digest: Mapped[str]
    approved: Mapped[bool]
    name: Mapped[str]
    reason: Mapped[str]
    # Who vouches for the name. None means that it was only asserted.
    authenticated_by: Mapped[str | None]
