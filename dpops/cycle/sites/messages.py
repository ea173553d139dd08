"""What a coordinator asks of its sites, and what they answer.

No message holds a row or an exact figure. A site's part of a sum goes through secure aggregation,
and is in none of them.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from dpops.accounting.mechanisms.sites import DistributedSkellam
from dpops.learners.base import StoredModel
from dpops.ledger.stored_results import Check, Drift, Measurement, Profile, TrainingAudit
from dpops.noise.histogram import Floats
from dpops.project.card import TableCard
from dpops.project.schema import Schema
from dpops.targets.artifact import Artifact

Mechanisms = dict[str, DistributedSkellam]
# Names an attempt's sums, and the file in which a site keeps their totals. Its first half names the
# stage, and its second all else that decides which sums are asked for.
Identity = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
# Names a cycle in every ledger: it is the token of the coordinator's charge for training.
Token = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class _Message(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )


class SentModel(_Message):
    digest: str
    archive: bytes
    card: dict[str, Any]

    @classmethod
    def of(cls, model: StoredModel) -> "SentModel":
        """No site is told the others' keyed hashes."""
        card = model.card.model_copy(update={"contents": None})
        return cls(**vars(model.artifact), card=card.to_json())

    @property
    def stored(self) -> StoredModel:
        return StoredModel(Artifact(self.digest, self.archive), TableCard.model_validate(self.card))


class Total(_Message):
    """A revealed sum, with the name and the noise multiplier that its sites paid for it under."""

    name: str
    noise: float
    sites: list[str]
    packed: bytes

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.packed, "<f8").astype(np.float64)


class Probing(_Message):
    kind: Literal["probe"] = "probe"
    table_schema: Schema


class Training(_Message):
    kind: Literal["train"] = "train"
    table_schema: Schema
    parent: SentModel | None


class Measuring(_Message):
    """The new model and, if one is serving, that model and the histograms of its data."""

    kind: Literal["measure"] = "measure"
    candidate: SentModel
    serving: SentModel | None
    profile: Profile | None
    delta: float

    @property
    def table_schema(self) -> Schema:
        return self.candidate.stored.card.table_schema


Task = Probing | Training | Measuring


class Inspect(_Message):
    """Could the site take part in a whole cycle with these mechanisms? Answering is free."""

    kind: Literal["inspect"] = "inspect"
    terms: dict[str, Any]
    table_schema: Schema
    mechanisms: Mechanisms


class Recall(_Message):
    """Which totals did an earlier attempt at this stage reveal?"""

    kind: Literal["recall"] = "recall"
    identity: Identity


class Offer(_Message):
    """Begins a stage.

    Attributes:
        cycle: The cycle's token and its key. A probe comes before its cycle, and has none.
        later: What the rest of the cycle will cost, which must fit too.
        totals: What earlier attempts revealed. Everyone goes through these again, for free.
    """

    kind: Literal["offer"] = "offer"
    terms: dict[str, Any]
    identity: Identity
    cycle: tuple[Token, Annotated[str, Field(min_length=1, max_length=500)]] | None
    task: Annotated[Task, Field(discriminator="kind")]
    mechanisms: Mechanisms
    later: Mechanisms
    totals: list[Total]


class Sum(_Message):
    """Asks for the stage's sum at this position, and gives the total of the one before it."""

    kind: Literal["sum"] = "sum"
    position: int
    name: str
    size: int
    previous: Total | None


class Finish(_Message):
    """Ends a stage after this many sums, and gives the total of the last."""

    kind: Literal["finish"] = "finish"
    position: int
    previous: Total | None


class Notice(_Message):
    """Tells how a stage ended."""

    kind: Literal["notice"] = "notice"
    unchanged: bool
    text: str


class Result(_Message):
    """A cycle's model and all its evidence, for the site's own ledger and gate."""

    kind: Literal["result"] = "result"
    token: Token
    model: SentModel
    audit: TrainingAudit | None
    measurement: Measurement
    profile: Profile | None
    drift: Drift | None


class Ready(_Message):
    """`contents` is a keyed hash of the site's rows and filter, unless they changed midway."""

    kind: Literal["ready"] = "ready"
    contents: str | None


class Refusal(_Message):
    """Why a site does not take part. The details stay in its own log.

    Attributes:
        keys: The settings in which its project file differs.
    """

    kind: Literal["refusal"] = "refusal"
    code: Literal["exhausted", "too_costly", "disagrees", "unavailable", "unreadable", "failed"]
    keys: list[str] = []
    contents: str | None = None


class Recalled(_Message):
    """`others` is whether the site has totals of the same stage under another identity."""

    kind: Literal["recalled"] = "recalled"
    totals: list[Total]
    others: bool


class Finished(_Message):
    """The direct checks of the site's own code, which read dummy rows only."""

    kind: Literal["finished"] = "finished"
    checks: list[Check]


class Lacking(_Message):
    """The cycles that the site took part in, and whose results it does not have."""

    kind: Literal["lacking"] = "lacking"
    tokens: list[Token]


Request = Inspect | Recall | Offer | Sum | Finish | Notice | Result
Reply = Ready | Refusal | Recalled | Finished | Lacking
REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])
REPLIES: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])
