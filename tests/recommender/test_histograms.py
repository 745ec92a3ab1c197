"""The matrix against a plain list of samples."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recommender.history.histograms import BUCKETS, Histograms
from vpa.model.times import DAY

START = 1_800_000_000.0
ROWS = 3
SHARES = (0.5, 0.9, 0.95)
# Row, cores, time. The longer span crosses the point at which the reference time moves.
SAMPLES = st.tuples(
    st.integers(0, ROWS - 1),
    st.integers(0, 2_000_000).map(lambda millis: millis / 1000),
    (st.integers(0, 86400 * 8) | st.integers(0, 86400 * 300)).map(lambda seconds: START + seconds),
)
BATCHES = st.lists(st.lists(SAMPLES, min_size=1, max_size=8), min_size=1, max_size=5)


def bucket(cores):
    return min(int(math.log(cores * (1.05 - 1) / 0.01 + 1) / math.log(1.05)), BUCKETS - 1)


def shares_by_bucket(samples):
    weights = [0.0] * BUCKETS
    for _, cores, at in samples:
        weights[bucket(cores)] += 2 ** ((at - START) / DAY)
    return np.array(weights) / sum(weights)


def columns(samples):
    return [np.array(column) for column in zip(*samples, strict=True)]


def filled(batches):
    histograms = Histograms(0.01, DAY)
    histograms.reserve(ROWS + 1)
    for batch in batches:
        histograms.add(*columns(batch), 0.1)
    return histograms


def test_every_millicore_falls_where_the_formula_says():
    cores = np.arange(0, 50_000) / 1000
    assert filled([]).bucket_of(cores).tolist() == [bucket(each) for each in cores.tolist()]


@given(BATCHES)
def test_percentiles_are_those_of_the_decayed_samples(batches):
    histograms = filled(batches)
    found, known = histograms.percentiles(np.arange(ROWS), SHARES)
    for row in range(ROWS):
        own = [each for batch in batches for each in batch if each[0] == row]
        assert known[row] == bool(own)
        for share, value in zip(SHARES, found[row], strict=True) if own else ():
            # Rounding may settle an exact tie either way.
            running = np.cumsum(shares_by_bucket(own))
            low, high = np.searchsorted(running, [share - 1e-9, share + 1e-9])
            assert histograms.ends[low] <= value <= histograms.ends[high]


@given(BATCHES)
def test_merging_is_adding_the_samples(batches):
    histograms = filled(batches)
    for row in range(ROWS):
        histograms.merge(ROWS, histograms.take(row))
    merged = histograms.take(ROWS)
    every = [each for batch in batches for each in batch]
    assert merged.weights / merged.total == pytest.approx(shares_by_bucket(every), abs=1e-9)


@given(st.lists(SAMPLES, min_size=1, max_size=10))
def test_subtracting_everything_leaves_nothing(samples):
    histograms = filled([samples])
    histograms.subtract(*columns(samples), 0.1)
    assert not histograms.percentiles(np.arange(ROWS), SHARES)[1].any()


def test_rows_beyond_one_block_keep_their_own_answers():
    histograms, rows = Histograms(0.01, DAY), np.arange(1500)
    histograms.reserve(len(rows))
    histograms.add(rows, rows / 100, np.full(len(rows), START), 0.1)
    found, _ = histograms.percentiles(rows[::-1], [0.9])
    assert found[::-1, 0].tolist() == [histograms.ends[bucket(row / 100)] for row in rows]


@given(BATCHES)
def test_a_high_sample_in_another_row_changes_nothing(batches):
    narrow, wide = filled(batches), filled([[(ROWS, 1e6, START)], *batches])
    rows = np.arange(ROWS)
    assert (narrow.percentiles(rows, SHARES)[0] == wide.percentiles(rows, SHARES)[0]).all()
    assert all((narrow.take(row).weights == wide.take(row).weights).all() for row in rows)


def test_a_histogram_is_merged_whole_into_rows_that_have_held_only_less():
    high = filled([[(0, 0.1, START), (0, 1e6, START)]]).take(0)
    histograms = filled([[(1, 0.01, START)]])
    histograms.merge(0, high)
    assert histograms.take(0).weights.tolist() == high.weights.tolist()
    assert histograms.take(1).weights.nonzero()[0].tolist() == [bucket(0.01)]
