import math

import opendp.prelude as dp
import polars as pl
import pytest

import dpops
from dpops.accounting.adapters import as_mechanism
from dpops.accounting.rdp import price

dp.enable_features("contrib")


def count(metric=dp.symmetric_distance):
    rows = dp.vector_domain(dp.atom_domain(T=int)), metric()
    if metric is dp.insert_delete_distance:
        rows = rows >> dp.t.then_unordered()
    return rows >> dp.t.then_count()


def sized_sum():
    rows = dp.vector_domain(dp.atom_domain(bounds=(0, 10)), size=50), dp.symmetric_distance()
    return rows >> dp.t.then_sum() >> dp.m.then_laplace(20.0)


def frame_count(*margins):
    domain = dp.lazyframe_domain([dp.series_domain("ward", dp.atom_domain(T=int))])
    for margin in margins:
        domain = dp.with_margin(domain, margin)
    plan = pl.LazyFrame(schema={"ward": pl.Int32}).select(dp.len(scale=2.0, signed=True))
    return dp.m.make_private_lazyframe(domain, dp.symmetric_distance(), dp.max_divergence(), plan)


@pytest.mark.parametrize("metric", [dp.symmetric_distance, dp.insert_delete_distance])
def test_a_measurement_is_charged_for_one_row(ledger, metric):
    ledger.create_budget("people", epsilon=3, delta=1e-6)
    charge = ledger.charge("people", count(metric) >> dp.m.then_laplace(2.0), purpose="count")
    assert charge.mechanism == dpops.PureDp(epsilon=0.5)
    assert ledger.status("people").epsilon_spent == pytest.approx(0.5, abs=0.01)


def test_a_person_with_several_rows_costs_more():
    laplace, gaussian = count() >> dp.m.then_laplace(2.0), count() >> dp.m.then_gaussian(2.0)
    assert dpops.from_opendp(laplace, d_in=3) == dpops.PureDp(epsilon=3 / 2)
    assert as_mechanism(gaussian) == dpops.Zcdp(rho=1 / 8)
    assert dpops.from_opendp(gaussian, d_in=3) == dpops.Zcdp(rho=9 / 8)


def test_a_composition_is_charged_whole():
    both = dp.c.make_composition([count() >> dp.m.then_laplace(scale) for scale in (2.0, 4.0)])
    assert as_mechanism(both) == dpops.PureDp(epsilon=0.75)


def test_a_delta_is_kept():
    gaussian = count() >> dp.m.then_gaussian(2.0)
    profile = dp.c.make_zCDP_to_approxDP(gaussian)
    with pytest.raises(dpops.InputError, match="make_fix_delta"):
        as_mechanism(profile)
    fixed = dp.c.make_fix_delta(profile, 1e-7)
    assert as_mechanism(fixed) == dpops.ApproxDp(epsilon=fixed.map(1)[0], delta=1e-7)
    assert as_mechanism(dp.c.make_approximate(gaussian)) == dpops.Zcdp(rho=1 / 8)


def test_a_thresholded_histogram_pays_its_rho_and_its_delta():
    counts = dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T=int))
    metric = dp.l02inf_distance(dp.absolute_distance(T=int))
    histogram = dp.m.make_gaussian_threshold(counts, metric, scale=4.0, threshold=25)
    d_in = (1, 1, 1)
    (rho, delta), curve = histogram.map(d_in), price(dpops.from_opendp(histogram, d_in=d_in))
    assert curve.at(8) == pytest.approx(8 * rho)
    assert curve.delta == delta > 0


def test_a_metric_on_aggregates_needs_the_distance():
    noise = dp.m.make_laplace(dp.atom_domain(T=int), dp.absolute_distance(T=int), 100.0)
    with pytest.raises(dpops.InputError, match=r"AbsoluteDistance.*from_opendp"):
        as_mechanism(noise)
    assert dpops.from_opendp(noise, d_in=50) == dpops.PureDp(epsilon=0.5)


@pytest.mark.parametrize(
    ("make", "d_in", "epsilon"),
    [
        (lambda: dp.m.make_randomized_response_bool(0.75), 1, math.log(3)),
        (sized_sum, 2, 0.5),
    ],
)
def test_replace_one_counts_only_over_a_roster(make, d_in, epsilon):
    for stated in ({}, {"d_in": d_in}, {"roster": True}):
        with pytest.raises(dpops.InputError, match="public roster"):
            dpops.from_opendp(make(), **stated)
    found = dpops.from_opendp(make(), d_in=d_in, roster=True)
    assert (found.epsilon, found.replace_one) == (pytest.approx(epsilon), True)


@pytest.mark.parametrize("d_in", [1, 3])
def test_half_a_replacement_is_never_free(d_in):
    assert sized_sum().map(d_in) == sized_sum().map(d_in - 1)
    with pytest.raises(dpops.InputError, match="even"):
        dpops.from_opendp(sized_sum(), d_in=d_in, roster=True)


def test_a_frame_with_public_lengths_is_replace_one():
    assert as_mechanism(frame_count()) == dpops.PureDp(epsilon=0.5)
    for by in ([], ["ward"]):
        with pytest.raises(dpops.InputError, match="public roster"):
            as_mechanism(frame_count(dp.polars.Margin(by=by, invariant="lengths")))


def test_a_context_query_is_charged_for_its_unit():
    context = dp.Context.compositor(
        data=pl.LazyFrame({"patient": [1, 1, 2]}),
        privacy_unit=dp.unit_of(contributions=1, identifier="patient"),
        privacy_loss=dp.loss_of(epsilon=1.0),
        split_evenly_over=2,
    )
    query = context.query().truncate_per_group(5).select(dp.len(signed=True))
    assert as_mechanism(query.resolve()).epsilon == pytest.approx(0.5)


@pytest.mark.parametrize("d_in", [0, -1, 1.5, math.nan, math.inf, True, "1", 2**40])
def test_a_bad_distance_is_refused(d_in):
    with pytest.raises(dpops.InputError, match="d_in"):
        dpops.from_opendp(count() >> dp.m.then_laplace(2.0), d_in=d_in)


def test_what_adds_no_noise_is_refused():
    with pytest.raises(dpops.InputError, match="not differentially private"):
        as_mechanism(count() >> dp.m.then_laplace(0.0))
    for read in (as_mechanism, dpops.from_opendp):
        with pytest.raises(dpops.InputError, match="not Transformation"):
            read(count())
