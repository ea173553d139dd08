"""Releases known only by the guarantee that their tool states, for a person with all their rows.

`replace_one` says that the guarantee is for changing a person's data, not for adding or removing
them. It then counts only with `roster`: see `validation.roster`.
"""

from dataclasses import dataclass
from typing import ClassVar

from dpops.accounting import validation


@dataclass(frozen=True, kw_only=True)
class _Guarantee:
    count: int = 1
    replace_one: bool = False
    roster: bool = False

    def _settle(self, parameter: str, least: float) -> None:
        validation.number(self, parameter, least, 1e4)
        validation.whole(self, "count")
        validation.flag(self, "roster")
        if validation.flag(self, "replace_one"):
            validation.roster(self, "A replace-one release")

    def _terms(self) -> str:
        return validation.times(self.count) + (", over a public roster" if self.roster else "")


@dataclass(frozen=True, kw_only=True)
class PureDp(_Guarantee):
    """`count` releases, each ε-differentially private."""

    kind: ClassVar[str] = "pure_dp"
    epsilon: float

    def __post_init__(self) -> None:
        self._settle("epsilon", 1e-9)

    def __str__(self) -> str:
        return f"Pure DP, ε = {self.epsilon:g}{self._terms()}"


@dataclass(frozen=True, kw_only=True)
class ApproxDp(_Guarantee):
    """`count` releases, each (ε, δ)-differentially private. δ comes from the budget's aside."""

    kind: ClassVar[str] = "approx_dp"
    epsilon: float
    delta: float

    def __post_init__(self) -> None:
        self._settle("epsilon", 1e-9)
        validation.number(self, "delta", 1e-100, 0.1)

    def __str__(self) -> str:
        return f"Approximate DP, ε = {self.epsilon:g}, δ = {self.delta:g}{self._terms()}"


@dataclass(frozen=True, kw_only=True)
class Zcdp(_Guarantee):
    """`count` releases, each ρ-zero-concentrated differentially private."""

    kind: ClassVar[str] = "zcdp"
    rho: float

    def __post_init__(self) -> None:
        self._settle("rho", 1e-18)

    def __str__(self) -> str:
        return f"zCDP, ρ = {self.rho:g}{self._terms()}"


@dataclass(frozen=True, kw_only=True)
class GaussianDp(_Guarantee):
    """`count` releases, each μ-Gaussian differentially private: a proven μ, not an estimate."""

    kind: ClassVar[str] = "gaussian_dp"
    mu: float

    def __post_init__(self) -> None:
        self._settle("mu", 1e-9)

    def __str__(self) -> str:
        return f"Gaussian DP, μ = {self.mu:g}{self._terms()}"
