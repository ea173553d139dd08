"""Outputs with several labels in a row, each of which must still count as one person."""

import numpy as np
import pytest

import dpops
from dpops.measure.outputs import OutputFormat

ROWS = 20_000


def test_independent_labels_are_not_read_as_classes():
    outputs = np.array([[0.9, 0.8, 0.1], [0.9, 0.2, 0.1]], np.float32)
    labels = np.array([[1, 1, 0], [1, 1, 0]], np.float32)
    found = OutputFormat("binary", from_logits=False).predictions(outputs, labels)
    assert found.outputs.shape == (2, 2)
    assert list(found.all_right) == [True, False]
    assert found.member_score[0] > found.member_score[1]


def test_a_sequence_counts_once_by_a_random_label_that_is_not_ignored():
    outputs = np.tile(np.eye(3, dtype=np.float32)[[0, 1, 2, 0]], (ROWS, 1, 1))
    labels = np.tile(np.array([0, 1, 0, -1], np.float32), (ROWS, 1))
    reading = OutputFormat("classes", from_logits=False, ignored=-1)
    found = reading.predictions(outputs, labels)
    assert found.right.shape == (ROWS,)
    assert found.right.mean() == pytest.approx(2 / 3, abs=0.02)  # Six standard deviations
    assert list(reading.labelled(np.array([[-1, -1], [-1, 2]], np.float32))) == [False, True]


def test_several_numbers_in_a_row_are_fitted_by_their_mean_error():
    reading = OutputFormat("regression", from_logits=False, label_range=(0, 10))
    outputs = np.array([[1, 3], [2, 2], [4, 4]], np.float32)
    first, second, third = reading.predictions(outputs, np.zeros((3, 2), np.float32)).member_score
    assert first == pytest.approx(second)
    assert second > third


def test_labels_that_do_not_pair_with_the_outputs_are_refused():
    with pytest.raises(dpops.InputError, match="an entry for each"):
        OutputFormat("binary", from_logits=False).predictions(np.zeros((4, 3)), np.zeros(4))
