"""Time the accessor, and say beside each time what was really measured.

Lookups that end at a tile skip most of the tree, so their time says little about an accessor. Where
they end is therefore found apart from the timed code, by NumPy's descent from the root, and every
timed result is first checked against NumPy's.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from vdbtool.arrays import Array, to_host
from vdbtool.bench.patterns import PATTERNS, Cube, LeafVoxels, visit
from vdbtool.bench.timing import Row, expect, expect_rows, median_ms
from vdbtool.bench.workloads import make
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.grid.access import RUN, Cache, Depth, cache_starts
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import label
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.walk import Walk
from vdbtool.query.tally import count_depths, describe_cache

#: A stencil around a leaf's corner voxel has 8 of its 27 lookups in that leaf, so no pattern over
#: leaf voxels can fall below this share.
FEW_LEAVES = 0.25

#: Each cache mode, and whether a leaf miss tries the levels above before the root.
MODES = (
    *((cache, True) for cache in Cache),
    *((cache, False) for cache in (Cache.LOWER, Cache.ALL)),
)

#: In ms: NanoVDB 32.9.2 as recorded on ``workloads.RECORDED_CARD``, and our target there.
RECORDED = {
    "dragon-6000t": {"lookup": (2.36, 0.15), "stencil": (7.09, 0.5)},
    "surface-10m": {"lookup": (0.33, 0.33), "stencil": (2.99, 1.5)},
    "surface-100m": {"lookup": (3.39, 3.3), "stencil": (30.8, 15.0)},
    "corridor-50m": {"lookup": (1.08, 1.0), "stencil": (5.49, 3.5)},
}

_LAUNCHES = 8  # timed together, because one takes little longer than waiting for it does
_CHECKED_POINTS = 1 << 15


def measure_patterns(
    grid: GridBuffer,
    backend: Backend,
    *,
    lookups: int = 1 << 20,
    run: int = RUN,
    cube: int | None = None,
    patterns: Sequence[str] = PATTERNS,
    modes: Sequence[tuple[Cache, bool]] = MODES,
) -> Iterator[Row]:
    """A row for each pattern and mode, over the grid's leaf voxels or the cube from 0 to ``cube``.

    NumPy keeps no cache, so on the CPU a pattern is timed once and its rows differ only in hits.
    """
    walk = Walk(grid, CPU)
    domain = LeafVoxels(walk) if cube is None else Cube(cube)
    placed = grid.moved(backend.asarray)
    for pattern in patterns:
        ijk, per_thread = visit(pattern, domain, lookups, min(run, lookups))
        depths = CPU.lookup.lookup(walk.grid, ijk).depth
        shares = (count_depths(depths) / lookups).tolist()
        runs = arrange(ijk, per_thread)
        expected = CPU.access.sum_runs(walk.grid, runs, lookups, Cache.NONE, True)
        kernel = partial(backend.access.sum_runs, placed, backend.asarray(runs), lookups)
        ms = None
        for cache, fall_through in modes:
            if backend.is_gpu or ms is None:
                expect_rows(pattern, kernel(cache, fall_through), expected)
                ms = _time_launches(partial(kernel, cache, fall_through), backend)
            tried = cache if fall_through else min(cache, Cache.LEAF)
            starts = count_depths(cache_starts(ijk, depths, tried, per_thread))
            yield {
                "pattern": pattern,
                "cache": label(cache),
                "miss": "fall-through" if fall_through else "restart",
                "lookups": lookups,
                "per_thread": per_thread,
                "ms": ms,
                "levels": {label(depth): shares[depth] for depth in Depth},
                "hit_rates": describe_cache(cache, starts)["hit_rates"],
            }


def arrange(ijk: np.ndarray, run: int) -> np.ndarray:
    """(n, 3) voxels as ``sum_runs`` takes them: (run, threads, 3), a column for each run."""
    padded = np.pad(ijk, ((0, -len(ijk) % run), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, run, 3).swapaxes(0, 1))


def shallow_patterns(rows: Sequence[Row]) -> list[str]:
    """The patterns of which too few lookups reach a leaf."""
    return list(dict.fromkeys(row["pattern"] for row in rows if row["levels"]["leaf"] < FEW_LEAVES))


def measure_workload(name: str, dragon_dir: str, backend: Backend) -> list[Row]:
    """``measure_points`` in the index grid of one of the ``RECORDED`` clouds."""
    xyz, voxel_size = make(name, dragon_dir, backend.xp)
    grid = build_grid(PointCloud(xyz), BuildOptions(voxel_size, type="index"), backend).grid
    rows = measure_points(grid, xyz, backend)
    for row in rows:
        row["nanovdb_ms"], row["target_ms"] = RECORDED[name][row["case"]]
    return [{"workload": name, **row} for row in rows]


def measure_points(grid: GridBuffer, xyz: Array, backend: Backend) -> list[Row]:
    """A thread for each point, from its position to one uint64: its index, or its stencil's sum.

    Both are on ``backend``. NumPy checks an even sample, and all points must be found active.
    """
    step = max(1, len(xyz) // _CHECKED_POINTS)
    on_host, sample = grid.moved(to_host), to_host(xyz[::step])
    rows = []
    for case, timed, plain in (
        ("lookup", backend.access.index_at_points, CPU.access.index_at_points),
        ("stencil", backend.access.stencil_at_points, CPU.access.stencil_at_points),
    ):
        kernel = partial(timed, grid, xyz)
        results = kernel()
        expect_rows(case, results[::step], plain(on_host, sample))
        expect("points outside their own grid", int((results == 0).sum()), 0)
        del results
        rows.append({"case": case, "points": len(xyz), "ms": median_ms(kernel, backend)})
    return rows


def _time_launches(kernel: Callable[[], Array], backend: Backend) -> float:
    launches = _LAUNCHES if backend.is_gpu else 1
    return median_ms(lambda: [kernel() for _ in range(launches)], backend) / launches
