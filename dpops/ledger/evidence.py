"""What is stored about a model. Every figure here was noised under a charge."""

from pydantic import BaseModel, ConfigDict


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(_Stored):
    """A figure with an interval that covers both sampling error and the added noise."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = ".3f" if self.high <= 1 else ".4g"
        return f"{self.value:{digits}} ({self.low:{digits}} to {self.high:{digits}})"


class Measurement(_Stored):
    """A model's quality on held-out people, and how well an attack tells members from them."""

    finite: bool
    quality: dict[str, Estimate] = {}
    attack_auc: Estimate | None = None
