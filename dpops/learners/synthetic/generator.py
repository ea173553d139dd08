"""A stored generator: draws cells from its model, levels within cells, and values within levels."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpops.data.columns import Column
from dpops.data.features import Features
from dpops.data.levels import CellMatrix, Values, cells_of, domain_of, values_of
from dpops.data.synthetic_files import read_csv, write_csv
from dpops.learners.base import StoredModel
from dpops.learners.synthetic.columns import level_shares
from dpops.learners.synthetic.drawing import draw, spread_evenly
from dpops.learners.synthetic.graph import GraphicalModel
from dpops.learners.synthetic.marginal import Marginal
from dpops.learners.synthetic.network import Network
from dpops.noise.histogram import Floats
from dpops.project.schema import Schema
from dpops.targets.artifact import SYNTHETIC_ROWS

GENERATOR, ROWS = "generator.json", SYNTHETIC_ROWS
MAX_ROWS = 10_000_000
# An export has a row for each person that it was made from, within these limits.
_FEWEST_ROWS, _MOST_VALUES = 1_000, 1_000_000
_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class RowGenerator:
    """Draws synthetic rows. It is also a `Predictor`, whose score is a row's `density_ratio`.

    Attributes:
        by_level: Each column's noised shares of its levels.
        marginals: Those that a graphical model was fitted to, for the next cycle to build on.
        exported: The content of the export's file of rows.
    """

    schema: Schema
    by_level: Mapping[str, Marginal]
    model: GraphicalModel | Network
    marginals: Sequence[Marginal] = ()
    exported: bytes = field(default=b"", repr=False)

    @classmethod
    def from_stored(cls, stored: StoredModel) -> "RowGenerator":
        files = stored.artifact.files()
        found = json.loads(files[GENERATOR])
        model = (Network if stored.card.learner == "deep" else GraphicalModel).from_json(
            found["model"]
        )
        by_level = {one.columns[0]: one for one in map(Marginal.from_json, found["columns"])}
        # A database may store the card's keys in another order, and the model numbers its columns.
        schema = stored.card.table_schema
        schema = schema.model_copy(update={"features": {n: schema.features[n] for n in by_level}})
        return cls(
            schema, by_level, model, list(map(Marginal.from_json, found["marginals"])), files[ROWS]
        )

    def to_json(self) -> str:
        return json.dumps(
            {
                "columns": [self.by_level[name].to_json() for name in self.schema.features],
                "marginals": [marginal.to_json() for marginal in self.marginals],
                "model": self.model.to_json(),
            }
        )

    def to_files(self, people: float) -> dict[str, bytes]:
        """The generator and, unless its model is broken, newly drawn rows."""
        rows = max(_FEWEST_ROWS, min(round(people), _MOST_VALUES // len(self.schema.features)))
        write_csv(
            self.schema, self.draw(rows if self.finite else 0), text := io.StringIO(newline="")
        )
        return {GENERATOR: self.to_json().encode(), ROWS: text.getvalue().encode()}

    @property
    def finite(self) -> bool:
        return self.model.finite

    def draw(self, rows: int) -> Iterator[Values]:
        """Draw new rows, in parts. This is post-processing, so it needs no secret randomness."""
        random = np.random.default_rng()
        for start in range(0, rows, _ROWS_AT_ONCE):
            cells = self.model.draw(min(_ROWS_AT_ONCE, rows - start), random).astype(np.int64)
            table = {}
            for name, of_column in zip(self.schema.features, cells, strict=True):
                domain, shares = domain_of(self.schema, name), self._shares(name)
                # A cell that has emptied since it was made falls back on the levels once in use.
                weights = shares + 1e-15 * np.array(domain.expected) + 1e-30
                within = (np.arange(domain.cell_count)[:, None] == domain.cells) * weights
                levels = draw(within, of_column, spread_evenly(of_column, random))
                table[name] = values_of(self.schema, name, levels, shares, random)
            yield table

    def exported_rows(self) -> Values:
        return read_csv(self.schema, self.exported)

    def density_ratio(self, cells: CellMatrix) -> Floats:
        ratio = self.model.log_density(cells)
        for name, of_column in zip(self.schema.features, cells, strict=True):
            shares = np.bincount(domain_of(self.schema, name).cells, self._shares(name))
            ratio -= np.log(shares + 1e-9)[of_column]
        return ratio

    def predict(self, columns: Mapping[str, Column], rows: int) -> Mapping[str, NDArray[Any]]:
        features = Features(self.schema, columns)
        return {"score": self.density_ratio(cells_of(self.schema, features, self.schema.features))}

    def _shares(self, name: str) -> Floats:
        return level_shares(domain_of(self.schema, name), self.by_level[name])
