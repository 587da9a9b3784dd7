import numpy as np
import pytest

from tests.ops.dense import CENTRES, assert_valid, blobs, grid_of, on_both, window
from vdbtool.ops.coarsen import coarsen


def mode(values):
    found, counts = np.unique(values, return_counts=True)
    return found[counts.argmax()]


PLAIN = {
    "sum": np.sum,
    "mean": np.mean,
    "min": np.min,
    "max": np.max,
    "std": np.std,
    "median": np.median,
    "p30": lambda values: np.percentile(values, 30),
    "mode": mode,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}


def assert_reduces(coarse, dense, factor, reduce, channel):
    """Against NumPy's reduction of each cell's voxels, taken in storage order."""
    ijk = np.argwhere(dense.active) + dense.corner
    ijk = ijk[np.lexsort([axis for shift in (0, 3, 7, 12) for axis in (ijk >> shift).T[::-1]])]
    values = dense.values[tuple((ijk - dense.corner).T)].astype(np.float64)
    corner = dense.corner // factor
    active, held = window(coarse, corner, (40 // factor + 2,) * 3, channel)
    cells = np.ravel_multi_index((ijk // factor - corner).T, active.shape)
    assert np.array_equal(np.flatnonzero(active), np.unique(cells))
    assert coarse.header["active_voxels"] == active.sum()
    groups = np.split(
        values[cells.argsort(kind="stable")],
        np.bincount(cells)[active.ravel()[: cells.max() + 1]].cumsum()[:-1],
    )
    np.testing.assert_allclose(held[active], [*map(PLAIN[reduce], groups)], rtol=2e-7)
    assert_valid(coarse)


@pytest.mark.parametrize("tiles", [False, True])
@pytest.mark.parametrize("factor", [1, 2, 3, 8, 13, 10**6])
def test_any_factor_gives_the_mean_of_each_cell(backend, factor, tiles):
    dense = blobs(factor, CENTRES[factor % 3], share=0.1, tiles=tiles)
    grid = grid_of(dense, "float")
    assert_reduces(
        on_both(backend, lambda on: coarsen(grid, on, factor)), dense, factor, "mean", None
    )


@pytest.mark.parametrize("reduce", PLAIN)
def test_a_tile_weighs_as_the_voxels_that_it_covers(backend, reduce):
    dense = blobs(5, tiles=True)
    grid = grid_of(dense)
    coarse = on_both(backend, lambda on: coarsen(grid, on, 7, [f"v:{reduce}"]))
    assert_reduces(coarse, dense, 7, reduce, "v")
