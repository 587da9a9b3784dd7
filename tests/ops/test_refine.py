import numpy as np
import pytest

from tests.ops.dense import CENTRES, assert_is, blobs, grid_of, on_both
from vdbtool.ops.refine import refine


def enlarged(array, factor):
    return array.repeat(factor, 0).repeat(factor, 1).repeat(factor, 2)


@pytest.mark.parametrize(
    ("factor", "kind", "tiles"),
    [(1, "index", True), (2, "index", False), (2, "float", True), (3, "index", True)],
)
def test_each_child_copies_its_parent(backend, factor, kind, tiles):
    dense = blobs(factor, CENTRES[factor % 3], share=0.1, tiles=tiles)
    grid = grid_of(dense, kind)
    fine = on_both(backend, lambda on: refine(grid, on, factor))
    active, values = (enlarged(array, factor) for array in dense[1:])
    assert_is(fine, dense.corner * factor, active, values, "v" if kind == "index" else None)
    assert np.array_equal(fine.header["tile_counts"], grid.header["tile_counts"] * factor**3)
