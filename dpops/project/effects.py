"""What each feature does to a model's score, as its export records it."""

import math
from collections.abc import Iterable, Mapping

from pydantic import BaseModel, TypeAdapter

EFFECTS = "assets.extra/effects.json"


class Effect(BaseModel, frozen=True):
    """How far each value of a feature moves the log-odds, or a regression's prediction.

    It is computed from the model alone, so it costs no budget. A feature's *cells* are its bins or
    its slots, and the last is for a missing value.

    Attributes:
        edges: The upper edges of a number's bins. A category has none.
        shares: A noised or assumed share of the people for each cell.
        changes: For each cell, the change in each output, compared with the mean over `shares`.
    """

    feature: str
    edges: tuple[float, ...] | None
    shares: tuple[float, ...]
    changes: tuple[tuple[float, ...], ...]

    @property
    def strength(self) -> float:
        """The root mean square of the changes among people."""
        squares = (sum(change**2 for change in of_cell) for of_cell in self.changes)
        return math.sqrt(sum(share * of for share, of in zip(self.shares, squares, strict=True)))


_EFFECTS = TypeAdapter(list[Effect])


def effects_file(effects: Iterable[Effect]) -> dict[str, bytes]:
    """The file that holds these effects in an export, the strongest first."""
    return {EFFECTS: _EFFECTS.dump_json(sorted(effects, key=lambda effect: -effect.strength))}


def stored_effects(files: Mapping[str, bytes]) -> list[Effect] | None:
    """The effects in an export's files, or None if it has none."""
    return _EFFECTS.validate_json(files[EFFECTS]) if EFFECTS in files else None
