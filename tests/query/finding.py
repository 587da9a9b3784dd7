"""What the tests of rays, nearest voxels and free space share."""

import numpy as np

from tests.grids import copied, walk_of
from vdbtool.kernels.device import CPU

NOWHERE = [-(2**31)] * 3


def on_both(ask, backend):
    """What ``ask(backend)`` gives, which must be what the CPU gives, to the bit."""
    found = ask(backend)
    reference = ask(CPU) if backend.is_gpu else found
    for field in "hit", "distance", "ijk", "position", "value":
        assert getattr(found, field).tobytes() == getattr(reference, field).tobytes(), field
    return found


def cubes_of(grid):
    """The least voxel and the width of each active voxel and tile."""
    walk = walk_of(grid)
    cells = [*walk.voxels(), *walk.tiles()]
    spans = np.concatenate([np.full(len(batch), batch.span) for batch in cells])
    return np.concatenate([batch.ijk for batch in cells]).astype(np.int64), spans[:, None]


def with_matrix(grid, matrix):
    header = (grid := copied(grid)).header
    header["matrix"], header["inverse"], header["translation"] = matrix, np.linalg.inv(matrix), 5
    grid = copied(grid)
    assert np.array_equal(grid.transform.matrix, matrix)
    return grid


def passage(low, high, starts, directions):
    """For each ray and each box, when it enters and when it leaves."""
    starts, directions = starts[:, None], directions[:, None]
    with np.errstate(all="ignore"):
        a, b = (low - starts) / directions, (high - starts) / directions
    along = np.where((low <= starts) & (starts < high), np.inf, -np.inf)
    enter = np.where(directions == 0, -along, np.minimum(a, b)).max(axis=2, initial=0)
    return enter, np.where(directions == 0, along, np.maximum(a, b)).min(axis=2)
