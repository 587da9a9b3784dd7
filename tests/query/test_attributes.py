import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vdbtool.arrays import row_dtype
from vdbtool.query.attributes import MOST_CLASSES, AttributeSummary


def summary(name, rows, backend, batches=3):
    found = AttributeSummary(name, row_dtype(rows))
    for batch in np.array_split(rows, batches):
        found.add(backend.asarray(batch), backend)
    return found.describe()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nan_is_counted_and_is_in_no_range(backend, dtype):
    rows = np.random.default_rng(0).normal(size=(30, 40)).astype(dtype)
    rows[:10, 1], rows[:, 2], rows[4, 3] = np.nan, np.nan, np.inf
    found = summary("features", rows, backend)
    assert (found["components"], found["nan"], found["classes"]) == (40, 40, None)
    assert_array_equal([found["min"], found["max"]], [np.fmin.reduce(rows), np.fmax.reduce(rows)])


@pytest.mark.parametrize(("dtype", "low"), [("i8", -(2**63)), ("u8", 2**64 - 3), ("u2", 65_533)])
def test_whole_numbers_stay_exact(backend, dtype, low):
    found = summary("tree_id", np.array([low + 2, low, low + 2], dtype), backend)
    assert (found["min"], found["max"], found["nan"]) == (low, low + 2, 0)
    assert found["classes"] == [{"value": low, "count": 1}, {"value": low + 2, "count": 2}]


def test_floats_are_classes_while_they_are_whole(backend):
    found = summary("scalar_Classification", np.array([2, np.nan, -0.0, 0, 2]), backend)
    assert found["classes"] == [{"value": 0, "count": 2}, {"value": 2, "count": 2}]
    for other in (0.5, np.inf):
        assert summary("class_score", np.array([1, other, 1]), backend)["classes"] is None


@pytest.mark.parametrize("batches", [1, 5])
def test_too_many_values_are_no_classes(backend, batches):
    labels = np.arange(MOST_CLASSES + 1, dtype="i4")
    assert len(summary("label", labels[1:], backend, batches)["classes"]) == MOST_CLASSES
    found = summary("label", labels, backend, batches)
    assert (found["classes"], found["max"]) == (None, MOST_CLASSES)
