import numpy as np
import pytest

from dpops import Gaussian
from dpops.data.columns import Text
from dpops.data.encoding import Encoder
from dpops.data.features import Features
from dpops.measure import drift_bins
from dpops.measure.drift import compare
from dpops.noise.histogram import HistogramQuota
from dpops.project.schema import Schema


def drift_of(old, new, *, noise=50, threshold=0.1, feature=None):
    """`old` and `new` are lists of columns."""
    features = {f"x{i}": feature or {"range": [-4.0, 4.0]} for i in range(len(old))}
    label = {"column": "y", "positive": "1"}
    encoder = Encoder(Schema(features=features, label=label, missing=("-999",)))
    allowance = HistogramQuota(Gaussian(noise_multiplier=noise, count=2 * len(old)))
    reference, later = (
        [
            drift_bins.of_feature(encoder, name, column).counted(allowance)
            for name, column in Features(
                encoder.schema, dict(zip(features, columns, strict=True))
            ).items()
        ]
        for columns in (old, new)
    )
    return compare("digest", reference, later, threshold)


@pytest.mark.parametrize(
    ("rows", "shift", "outcome", "distance"),
    [(10**6, 0.01, "stable", 0.004), (10**6, 1, "drift", 0.341), (10, 1, "too_little_data", 0)],
)
def test_a_shift_counts_by_its_size(random, rows, shift, outcome, distance):
    # The gap is widest at the edge at 0, where it is Φ(shift) - Φ(0).
    drift = drift_of([random.normal(size=10**6)], [random.normal(shift, size=rows)])
    assert drift.outcome == outcome
    assert drift.shifts[0].distance.value == pytest.approx(distance, abs=0.003)


def test_ten_rows_are_too_few_even_with_next_to_no_noise(random):
    drift = drift_of([random.normal(size=10**4)], [random.normal(3, size=10)], noise=0.01)
    assert drift.outcome == "too_little_data"


@pytest.mark.parametrize(("people", "noise"), [(50, 0.1), (1000, 1), (1000, 100), (1000, 300)])
def test_fifty_unchanged_features_seldom_alert_at_any_threshold(random, people, noise):
    drifts = [
        drift_of(*random.normal(size=(2, 50, people)), noise=noise, threshold=1e-9)
        for _ in range(100)
    ]
    assert sum(drift.outcome == "drift" for drift in drifts) <= 5
    assert all(drift.shifts[0].distance.value > 0 for drift in drifts)


def test_the_interval_covers_the_true_distance(random):
    def column(missing):
        return [np.where(random.random(3000) < missing, np.nan, 0.0)]

    found = [drift_of(column(0.1), column(0.3)).shifts[0].distance for _ in range(200)]
    assert np.mean([distance.low <= 0.2 <= distance.high for distance in found]) >= 0.95
    assert np.mean([distance.low > 0 for distance in found]) > 0.5


def test_a_constant_column_has_not_drifted(random):
    assert drift_of([np.ones(20_000)], [np.ones(5_000)]).outcome == "stable"


@pytest.mark.parametrize("marker", [np.nan, -999])
def test_a_number_that_goes_missing_has_drifted(random, marker):
    values = np.full(20_000, -4.0)
    (shift,) = drift_of([values], [np.where(random.random(20_000) < 0.95, marker, values)]).shifts
    assert (shift.outcome, shift.distance.value) == ("drift", pytest.approx(0.95, abs=0.03))


@pytest.mark.parametrize(
    "feature", ["category", {"values": ["a"]}, {"values": ["a", *map(str, range(63))]}]
)
def test_text_that_goes_missing_has_drifted(random, feature):
    def column(missing):
        return [Text(np.array(["a", ""], object), (random.random(20_000) < missing).astype(int))]

    (shift,) = drift_of(column(0), column(0.95), feature=feature).shifts
    assert (shift.outcome, shift.distance.value) == ("drift", pytest.approx(0.95, abs=0.03))
