"""Point grids that keep one point of each voxel."""

import numpy as np
import pytest

import vdbtool
from tests.helpers import column, scattered, voxel_runs
from vdbtool.arrays import to_host
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud, on_backend
from vdbtool.builder.options import BuildOptions
from vdbtool.query.validate import validate


def thinned(xyz, size, backend, attributes=None, **options):
    cloud = on_backend(PointCloud(xyz, attributes or {}), backend)
    built = build_grid(cloud, BuildOptions(size, **options), backend)
    grid = built.grid.moved(to_host)
    validate(grid)
    return grid, built


def chosen_rows(xyz, size, origin, thin):
    runs = voxel_runs(xyz, np.array(size), origin)
    if thin == "first":
        return [rows[0] for rows in runs.values()]
    return [
        rows[((xyz[rows] - (np.multiply(voxel, size) + origin)) ** 2).sum(axis=1).argmin()]
        for voxel, rows in runs.items()
    ]


@pytest.mark.parametrize("thin", ["first", "nearest"])
@pytest.mark.parametrize(("size", "dtype"), [(0.5, "f4"), ((8.0, 0.3, 2.0), "f8")])
def test_a_real_point_is_kept_with_its_attributes(backend, thin, size, dtype):
    xyz, origin = scattered(900, dtype=dtype), (0.25, 0.0, -1.0)
    xyz[11] = np.nan
    attributes = {"row": np.arange(900), "f": np.arange(4500, dtype="f4").reshape(900, 5)}
    grid, built = thinned(xyz, size, backend, attributes, origin=origin, thin=thin)
    rows = chosen_rows(xyz, size, origin, thin)
    for name, values in {"position": xyz, **attributes}.items():
        assert column(grid, name).tolist() == values[rows].tolist()
    assert (built.totals.points, built.totals.thinned) == (len(rows), 899 - len(rows))
    assert (grid.notes["points"], grid.notes["thin"], built.dropped) == (len(rows), thin, 1)


def test_a_voxel_may_have_more_points_than_a_leaf_holds(backend):
    xyz = np.random.default_rng(1).uniform(-0.5, 0.5, (70_000, 3))
    xyz[[5, 69_000]], xyz[[40_000, 50_000]] = 3, [[0, 0, 1e-9], [0, -1e-9, 0]]
    grid, _ = thinned(xyz, 1.0, backend, encoding="id", thin="nearest")
    assert column(grid, "id").tolist() == [40_000, 5]


@pytest.mark.parametrize("thin", ["first", "nearest"])
@pytest.mark.parametrize("n", [0, 1])
def test_nothing_to_thin(backend, thin, n):
    grid, built = thinned(np.ones((n, 3)), 1.0, backend, thin=thin)
    assert (len(column(grid, "position")), built.totals.thinned) == (n, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thin": "last"}, "unknown thinning 'last'; use first, nearest"),
        ({"thin": "first", "type": "index"}, "`thin=` makes a point grid"),
    ],
)
def test_bad_thinning_is_explained(options, message):
    with pytest.raises(vdbtool.VdbtoolError, match=message):
        BuildOptions(**options)
