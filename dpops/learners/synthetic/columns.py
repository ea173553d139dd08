"""Finds and counts each column's levels, and groups them into cells. Both methods begin so."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_propagation
from scipy.special import softmax

from dpops.data.columns import Column, Text
from dpops.data.levels import domain_of, levels_of, within_range
from dpops.learners.synthetic.marginal import Marginal, with_new
from dpops.ledger.stored_results import Estimate
from dpops.measure import estimates
from dpops.measure.domain_search import category_domain, number_domain
from dpops.measure.feature_bins import edges_by_count
from dpops.noise.histogram import Floats, HistogramQuota
from dpops.noise.searches import ThresholdQuota
from dpops.project.domains import Domain
from dpops.project.schema import Schema, declared_range, listed_values

# In deviations of the noise: a level that is surely or likely in use, and what a cell needs.
_SURE, _LIKELY, _LEAST = 4.0, 2.5, 3.0
_FEWEST_CELLS, _MOST_CELLS = 3, 16
# A domain is outdated if this share of people has left it, or if the people have grown this much.
_LEFT, _GROWTH = 0.02, 3
# Small shares are shrunk towards each other if a column has this many of them.
_FEWEST_POOLED = 5
_GRID, _EM_STEPS, _TINY = 33, 30, 1e-12
# Cells allow for at least this part of the sampling error, so that they are not fitted to chance.
_SAMPLING = 0.15


@dataclass(frozen=True)
class ColumnQuotas:
    """The mechanisms that `count_columns` spends. A search that was not charged for is None."""

    people: HistogramQuota
    columns: HistogramQuota
    bins: HistogramQuota | None
    values: ThresholdQuota | None


@dataclass(frozen=True)
class CountedColumns:
    """What is known of each column alone.

    Attributes:
        schema: It has a domain for every column.
        by_level: Each column's noised shares of its levels, over this and earlier cycles.
    """

    schema: Schema
    people: Estimate
    by_level: Mapping[str, Marginal]

    @property
    def divisor(self) -> float:
        """The number of people, kept away from zero."""
        return max(self.people.value, self.people.high / 2, 1)

    def shares(self, name: str) -> Floats:
        """The shares of a column's levels, without the noise in those that are empty."""
        return level_shares(domain_of(self.schema, name), self.by_level[name])

    def by_cell(self, name: str) -> Marginal:
        cells, shares = domain_of(self.schema, name).cells, self.shares(name)
        variance = self.by_level[name].variance
        of_cells = np.maximum(np.bincount(cells, variance * (shares > 0)), variance.min())
        return Marginal((name,), np.bincount(cells, shares).astype(np.float64), of_cells)


def count_columns(
    schema: Schema,
    table: Mapping[str, Column],
    quotas: ColumnQuotas,
    earlier: Mapping[str, Marginal],
) -> CountedColumns:
    """Find the domains that the schema lacks, and count every column.

    Args:
        table: The features of one row of each person.
        earlier: An earlier cycle's shares by level, of columns whose domain the schema keeps.
    """
    rows = len(table[next(iter(table))])
    people = estimates.count(quotas.people.histogram(np.zeros(rows, np.int64), 1))
    divisor, domains, by_level = CountedColumns(schema, people, {}).divisor, {}, {}
    for name in schema.features:
        column = table[name]
        domain = (schema.domains or {}).get(name) or _search(schema, name, column, quotas)
        counted = quotas.columns.histogram(
            levels_of(schema, name, domain, column), domain.level_count
        )
        new = Marginal.from_counts([name], counted.counts, counted.noise, divisor)
        by_level[name] = with_new([earlier[name]] if name in earlier else [], new)[-1]
        if not domain.cells:
            is_label = schema.favoured is not None and name == schema.favoured.column
            domain = _with_cells(domain, new, divisor, keep_rare=is_label)
        # Each delivery brings later dates, so those are searched for every time.
        left, grown = _share_that_left(domain, new), divisor > _GROWTH * domain.people
        outdated = schema.holds_days(name) or left > _LEFT or grown
        domains[name] = domain.model_copy(update={"outdated": outdated, "left_share": left})
    return CountedColumns(schema.model_copy(update={"domains": domains}), people, by_level)


def level_shares(domain: Domain, counted: Marginal) -> Floats:
    """Estimate the shares of the levels in use, as a distribution."""
    noise = np.sqrt(counted.variance)
    used = np.array(domain.expected) | (counted.shares > _SURE * noise)
    if domain.values is None:
        # A tail goes on from the levels in use, so its next level needs less evidence.
        likely, numbers = (counted.shares > _LIKELY * noise)[1:-2], used[1:-2]
        numbers[:] = binary_propagation(numbers, mask=likely | numbers)
    used[-1] |= not used.any()
    # If they add up to less than 1, the rest are in levels that cannot be seen, and not in these.
    noised = counted.shares - max(0, counted.shares[used].sum() - 1) / used.sum()
    shares = np.where(used, np.maximum(noised, _TINY), 0)
    small = used & (noised < _SURE * noise)
    if small.sum() >= _FEWEST_POOLED:
        shares[small] = _posterior_means(noised[small], noise[small])
    return np.asarray(shares / shares.sum())


def _posterior_means(noised: Floats, noise: Floats) -> Floats:
    """Shrink small shares towards each other, under the prior that fits them best.

    This is empirical Bayes (Kiefer and Wolfowitz, 1956). EM fits the prior, on a grid.
    """
    grid = np.linspace(_TINY, _SURE * noise.max(), _GRID)
    likelihoods = softmax(-(((noised[:, None] - grid) / noise[:, None]) ** 2) / 2, axis=1)
    posterior = likelihoods
    for _ in range(_EM_STEPS):
        posterior = likelihoods * (posterior.mean(axis=0) + _TINY)
        posterior /= posterior.sum(axis=1, keepdims=True)
    return np.asarray(posterior @ grid)


def _search(schema: Schema, name: str, column: Column, quotas: ColumnQuotas) -> Domain:
    if listed := listed_values(feature := schema.features[name]):
        return Domain.of_values(listed)
    if isinstance(column, Text):
        assert quotas.values
        return category_domain(column, schema.missing, quotas.values, schema.label_values(name))
    assert quotas.bins
    numbers = within_range(schema, name, column.astype(np.float64))
    return number_domain(numbers, declared_range(feature), quotas.bins)


def _with_cells(domain: Domain, counted: Marginal, people: float, *, keep_rare: bool) -> Domain:
    """Group the levels into as many cells as the noise allows."""
    shares, noise = level_shares(domain, counted), math.sqrt(counted.variance[0])
    error = max(noise, _SAMPLING / math.sqrt(people))
    most = min(_MOST_CELLS, max(_FEWEST_CELLS, round(error**-0.5 / 2.5)))
    if domain.values is None:
        # A number with few values is often a code, so each of them gets a cell, as in a category.
        few = (shares > 0).sum() <= 2 * most
        cells = _neighbours(shares, _LEAST * noise, len(shares) ** 2 if few else most)
    else:
        cells = _commonest(shares, 0 if keep_rare else _LEAST * noise, 2 * most)
    changes = {
        "cells": tuple(np.unique(cells, return_inverse=True)[1].tolist()),
        "expected": tuple((np.array(domain.expected) | (shares > 0)).tolist()),
        "people": people,
        "other_share": float(shares[domain.open_levels].sum()),
    }
    return domain.model_copy(update=changes)


def _neighbours(shares: Floats, least: float, most: int) -> Sequence[int]:
    """A number's cells, which are runs of intervals. Missing values have one if there are any."""
    places = np.arange(len(shares) - 1, dtype=np.float64)
    ends = edges_by_count(places[:-1], shares[:-1], least, most)
    if len(ends) and shares[int(ends[-1]) + 1 : -1].sum() < least / 2:
        ends = ends[:-1]
    apart = shares[-1] > 0 and shares[:-1].any()
    return [*np.searchsorted(ends, places).tolist(), len(ends) + 1 if apart else 0]


def _commonest(shares: Floats, least: float, most: int) -> Sequence[int]:
    """A category's cells: one for each common value, and one for all the rest."""
    ranks = np.argsort(np.argsort(-shares, kind="stable"))
    alone = min(most - 1, int((shares > least).sum()))
    last = alone if shares[ranks >= alone].any() else alone - 1
    return list(np.minimum(ranks, last).tolist())


def _share_that_left(domain: Domain, counted: Marginal) -> float:
    """The share of people who are in levels that were not in use when the cells were made."""
    noise = math.sqrt(counted.variance[0])
    outside = counted.shares[~np.array(domain.expected) & (counted.shares > _SURE * noise)].sum()
    if domain.other_share:
        outside += max(
            0, counted.shares[domain.open_levels].sum() - domain.other_share - _SURE * noise
        )
    return float(outside)
