"""The accessor benchmark's patterns, and each of its checks in both directions."""

import numpy as np
import pytest

from tests.grids import build, cloud, own, placed, walk_of
from tests.helpers import stand_in
from vdbtool.bench import access
from vdbtool.bench.patterns import PATTERNS, Cube, LeafVoxels, visit
from vdbtool.errors import VdbtoolError
from vdbtool.grid.access import Cache
from vdbtool.kernels.device import CPU, select
from vdbtool.ops.sphere import make_sphere


def first_in_each(ijk, shift):
    return ijk[np.sort(np.unique(ijk >> shift, axis=0, return_index=True)[1])]


def test_patterns_over_leaf_voxels():
    walk = walk_of(own("index"))
    domain, [voxels] = LeafVoxels(walk), walk.voxels()
    ijk, count = voxels.ijk, 2 * len(voxels)
    visited = {pattern: visit(pattern, domain, count, 32) for pattern in PATTERNS}
    for pattern, shift in (("Sequential", 0), ("LeafJump", 3), ("NodeJump", 7)):
        assert np.array_equal(visited[pattern][0], np.resize(first_in_each(ijk, shift), (count, 3)))
    shuffled = visited["Random"][0][: len(ijk)].tolist()
    assert shuffled != ijk.tolist()
    assert sorted(shuffled) == sorted(ijk.tolist())
    around, run = visited["Stencil"]
    assert run == 27
    assert np.array_equal(around[27:54], ijk[1] + np.argwhere(np.ones((3, 3, 3))) - 1)


def test_the_cube_is_inclusive():
    for pattern in ("Sequential", "Random"):
        ijk, _ = visit(pattern, Cube(2), 1000, 32)
        assert np.array_equal(np.unique(ijk, axis=0), np.argwhere(np.ones((3, 3, 3))))


def test_every_mode_is_checked_timed_and_described(backend):
    rows = list(access.measure_patterns(own("index"), backend, lookups=500))
    assert len(rows) == 5 * 6
    assert access.shallow_patterns(rows) == []
    hits = {(r["pattern"], r["cache"], r["miss"]): r["hit_rates"] for r in rows}
    assert hits["Sequential", "leaf", "fall-through"]["leaf"] > 0.9
    assert hits["LeafJump", "all", "fall-through"]["leaf"] == 0
    assert hits["LeafJump", "all", "fall-through"]["lower"] > 0.7
    assert hits["NodeJump", "all", "fall-through"]["upper"] > 0.25
    assert not any(hits["LeafJump", "all", "restart"].values())
    assert not any(hits["Sequential", "none", "fall-through"].values())


def test_a_cube_inside_the_fog_sphere_never_reaches_a_leaf():
    fog = make_sphere(500, fog=True)
    options = {"lookups": 1 << 16, "modes": [(Cache.ALL, True)]}
    rows = list(access.measure_patterns(fog, CPU, cube=256, **options))
    assert access.shallow_patterns(rows) == list(PATTERNS)
    for levels in (row["levels"] for row in rows):
        assert levels["upper"] > 0.99
        assert levels["upper"] + levels["lower"] == 1
    assert rows[3]["levels"]["lower"] > 0

    rows = list(access.measure_patterns(fog, CPU, **options))
    assert access.shallow_patterns(rows) == []
    assert [row["levels"]["leaf"] for row in rows[:4]] == [1] * 4


def test_the_loneliest_voxel_raises_no_alarm():
    rows = list(access.measure_patterns(build([[0.0, 0, 0]]), CPU, lookups=27))
    assert rows[-1]["levels"]["leaf"] == 8 / 27
    assert access.shallow_patterns(rows) == []


def test_a_grid_with_no_leaves_needs_a_cube():
    empty = make_sphere(1, fog=True)
    with pytest.raises(VdbtoolError, match="--domain"):
        list(access.measure_patterns(empty, CPU))
    assert next(access.measure_patterns(empty, CPU, lookups=9, cube=5))["levels"]["background"] == 1


def faulty(name):
    """A back end whose kernel of that name is off by one."""
    return stand_in(CPU, "access", **{name: lambda *args: getattr(CPU.access, name)(*args) + 1})


def test_wrong_answers_are_never_timed():
    with pytest.raises(VdbtoolError, match="numbers of Sequential that differ"):
        list(access.measure_patterns(own("fog"), faulty("sum_runs"), lookups=99))
    for case, name in (("lookup", "index_at_points"), ("stencil", "stencil_at_points")):
        with pytest.raises(VdbtoolError, match=f"numbers of {case} that differ"):
            access.measure_points(own("index"), cloud()[0], faulty(name))


def test_points_must_be_in_their_grid(backend):
    grid, xyz = placed(own("index"), backend), cloud()[0]
    rows = access.measure_points(grid, backend.asarray(xyz), backend)
    assert [(row["case"], row["points"]) for row in rows] == [("lookup", 600), ("stencil", 600)]
    with pytest.raises(VdbtoolError, match="points outside their own grid"):
        access.measure_points(grid, backend.asarray(xyz + 1), backend)


@pytest.mark.gpu
def test_a_workload_is_built_and_set_beside_nanovdbs_times(shared):
    rows = access.measure_workload("surface-10m", shared / "dragon", select("cuda"))
    recorded = [("lookup", 0.33), ("stencil", 2.99)]
    assert [(row["case"], row["nanovdb_ms"]) for row in rows] == recorded
