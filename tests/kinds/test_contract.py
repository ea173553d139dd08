"""What every `ReleaseKind` must do."""

from functools import partialmethod
from types import SimpleNamespace

import numpy as np
import pytest

from dpops.accounting.mechanisms import Gaussian
from dpops.data.columns import Text
from dpops.data.population import Population, Rows
from dpops.kinds.base import Loaded, Request
from dpops.kinds.model import ModelKind
from dpops.ledger.blocks import HOLDOUT, TRAIN
from dpops.noise.charged import ChargedNoise
from dpops.noise.histogram import HistogramQuota
from dpops.project.figures import FIGURES
from dpops.project.schema import Label, Schema

pytestmark = [
    pytest.mark.parametrize("kind", [ModelKind()]),
    pytest.mark.parametrize(
        "label",
        [
            Label(column="y", positive=("1",)),
            Label(column="y", classes=("a", "b", "c")),
            Label(column="y", range=(0, 1)),
        ],
        ids=lambda label: label.task,
    ),
]
PEOPLE = {TRAIN: 700, HOLDOUT: 300}


@pytest.fixture(params=[(False, ()), (True, ("g",))], ids=["first", "later"])
def asked(request):
    return lambda label: Request(label.task, *request.param)


def three_rows_each(people):
    x = np.linspace(0, 1, 3 * people, dtype=np.float32)
    return Rows(
        {"x": x, "g": Text(np.array(["a", "b"], object), (x > 0.3).astype(int))},
        x.round(),
        np.arange(3 * people) // 3,
        np.zeros(3 * people, np.int32),
    )


def test_the_held_out_block_s_share_is_all_used(kind, label, asked):
    weights = [d.weight for d in kind.demands(asked(label)).values() if d.block == HOLDOUT]
    assert sum(weights) == pytest.approx(1)


def test_each_demand_reads_its_own_block_once_a_person_and_is_used_up(
    kind, label, asked, monkeypatch
):
    def predict(columns, rows):
        score = np.nan_to_num(columns["x"])
        classes = {"probabilities": np.stack([1 - score, score, 0 * score], axis=1)}
        return {"score": score} | (classes if label.classes else {})

    def counting(quota, cells, size, real=HistogramQuota.histogram):
        counted.append((quota, len(cells)))
        return real(quota, cells, size)

    demands, counted = kind.demands(request := asked(label)), []
    monkeypatch.setattr(HistogramQuota, "histogram", counting)
    summing = partialmethod(counting, real=HistogramQuota.clipped_sum)
    monkeypatch.setattr(HistogramQuota, "clipped_sum", summing)
    noise = ChargedNoise(
        {name: Gaussian(noise_multiplier=1, count=d.histograms) for name, d in demands.items()}
    )
    people = Population(*map(three_rows_each, PEOPLE.values()))
    schema = Schema(features={"x": "number", "g": {"values": ["a"]}}, label=label)
    loaded, by = (
        Loaded("digest", schema, SimpleNamespace(predict=predict)),
        request.subgroup_columns,
    )
    found = kind.measure(loaded, people, noise, 1e-6, serving=loaded, subgroup_columns=by)
    for name, demand in demands.items():
        sizes = [size for quota, size in counted if quota is noise.histograms(name)]
        assert sizes == [PEOPLE[demand.block]] * demand.histograms, name
    assert [FIGURES[name].task for name in found.quality] == [label.task]
    assert found.membership
    assert (bool(found.comparison), bool(found.subgroups)) == (request.compared, bool(by))
