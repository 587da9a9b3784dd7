"""Time builds of points that are already in place, until the finished grid is."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vdbtool
from vdbtool.arrays import Array, distinct
from vdbtool.bench import workloads
from vdbtool.bench.shapes import ORDERS, SHAPES, reordered
from vdbtool.bench.timing import Row, copy_bandwidth, expect, median_ms
from vdbtool.builder.build import Built, build_grid
from vdbtool.builder.channel_specs import parse_channels
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.limits import LeafOverflowError
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.errors import TooLargeError, VdbtoolError, check_choice, warn
from vdbtool.grid.transform import VoxelSize, edges
from vdbtool.jobs.inputs import Inputs
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.output import StrPath
from vdbtool.progress import Stopwatch, ignore

_THREE_CHANNELS = {"channels": ("count", "color:mean", "class:mode")}
_FEATURES, _FEATURE_WIDTH = {"channels": ("features:mean",)}, 32

#: The arguments of each case. A crowded one moves every tenth point into one voxel.
CASES: dict[str, dict[str, Any]] = {
    "index": {"type": "index"},
    "points": {"type": "points"},
    "count": {"channels": ("count",)},
    "top": {"channels": ("z:max",)},
    "channels": _THREE_CHANNELS,
    "features": _FEATURES,
    "count-crowded": {"channels": ("count",)},
    "channels-crowded": _THREE_CHANNELS,
    "features-crowded": _FEATURES,
    **{f"index-{order}": {"type": "index"} for order in ORDERS},
}
_USUAL = ("index", "points")
_USUAL_FOR = {
    "surface-10m": (*_USUAL, "features", "features-crowded"),
    "surface-100m": tuple(case for case in CASES if CASES[case] is not _FEATURES),
    "corridor-50m": (*_USUAL, *(f"index-{order}" for order in ORDERS)),
}
SCALING_POINTS = (10**7, 10**8, 10**9)


class BuildBench:
    def __init__(self, backend: Backend, cases: Sequence[str] = ()) -> None:
        for case in cases:
            check_choice("case", case, CASES)
        self._backend, self._cases = backend, cases
        self.hardware, self.bandwidth = backend.describe()["name"], copy_bandwidth(backend)

    def workload(self, name: str, dragon_dir: StrPath | None) -> Iterator[Row]:
        check_choice("workload", name, [*workloads.WORKLOADS, *SHAPES])
        cases = self._cases or _USUAL_FOR.get(name, _USUAL)
        if name in SHAPES:
            make, points, voxel_size = SHAPES[name]
            return self.cloud(name, make(points, self._backend.xp), voxel_size, cases)
        xyz, voxel_size = workloads.make(name, dragon_dir, self._backend.xp)
        return self.cloud(name, xyz, voxel_size, cases, workloads.WORKLOADS[name])

    def file(self, path: str, voxel_size: float | None) -> Iterator[Row]:
        """A user's cloud, without its non-finite points."""
        with Inputs([path]) as inputs:
            xyz = inputs.read((), CPU).xyz
        xyz = self._backend.asarray(xyz[np.isfinite(xyz).all(axis=1)])
        if not len(xyz):
            raise VdbtoolError(f"{inputs.name}: has no points, so there is nothing to time")
        options = BuildOptions(voxel_size)
        size = voxel_size or choose_voxel_size(xyz, options, self._backend, ignore)
        return self.cloud(Path(inputs.name).name, xyz, size)

    def scaling(self, dragon_dir: StrPath) -> Iterator[Row]:
        """Index grids of ever more points on the surface of surface-100m."""
        mesh = workloads.read_mesh(workloads.dragon_file(dragon_dir))
        for n in SCALING_POINTS:
            xyz = workloads.surface(n, mesh, self._backend.xp)
            yield from self.cloud(f"scaling-{n // 10**6}m", xyz, 1e-4, ["index"])

    def cloud(
        self,
        name: str,
        xyz: Array,
        voxel_size: float,
        cases: Iterable[str] = (),
        known: workloads.Workload | None = None,
    ) -> Iterator[Row]:
        """``xyz`` is finite and on the back end."""
        for case in cases or self._cases or _USUAL:
            recorded = None if case.endswith("crowded") else known
            try:
                cloud = _dressed(xyz, case, voxel_size, self._backend)
                measured = self._measure(cloud, voxel_size, CASES[case], recorded)
            except (TooLargeError, LeafOverflowError) as error:
                warn(f"{name}, {case}: left out, because {error}")
                continue
            theirs = dict(zip(CASES, recorded.nanovdb_ms if recorded else (), strict=False))
            peer = {"nanovdb_ms": theirs.get(case), "nanovdb_card": workloads.RECORDED_CARD}
            yield {"workload": name, "case": case, **measured, **peer}

    def _measure(
        self,
        cloud: PointCloud,
        voxel_size: float,
        arguments: dict[str, Any],
        known: workloads.Workload | None,
    ) -> Row:
        """The time is that of ``vdbtool.build``. The check and the stages look inside it."""
        backend, specs = self._backend, parse_channels(arguments.get("channels", ()))
        options = BuildOptions(voxel_size, type=arguments.get("type", "auto"), channels=specs)
        given = {"attributes": cloud.attributes or None, "device": backend.name, **arguments}
        build = partial(vdbtool.build, cloud.xyz, voxel_size, **given)
        built = build_grid(cloud, options, backend)
        keys = packed_keys(cloud.xyz, built.voxel_size, backend)
        check_build(built, cloud, keys, backend, known.counts if known else None)
        # numpy.unique hashes, which is many times slower here than the sort that CuPy's does.
        unique = backend.xp.unique if backend.is_gpu else lambda keys: distinct(np.sort(keys))
        unique_ms = median_ms(partial(unique, keys), backend, 0.3)
        size, (nodes, voxels, points, _), sort = len(built.grid.data), built.totals, built.sort
        del built, keys
        ms = median_ms(build, backend)
        moved = size + cloud.xyz.nbytes + sum(rows.nbytes for rows in cloud.attributes.values())
        peak = backend.peak_bytes(build)
        return {
            "points": points,
            "nodes": nodes._asdict(),
            "active_voxels": voxels,
            "bytes": size,
            "sort": sort and sort.strategy,
            "ms": ms,
            "points_per_second": points / ms * 1000,
            "stages_ms": self._stages(cloud, options),
            "peak_bytes": peak,
            "scratch_bytes_per_point": (peak - size) / points,
            "floor_ms": moved / self.bandwidth * 1000,
            "unique_ms": unique_ms,
            "hardware": self.hardware,
        }

    def _stages(self, cloud: PointCloud, options: BuildOptions) -> dict[str, float]:
        """Medians of three runs that wait after each stage, so they add up to a little more."""
        runs = []
        for _ in range(3):
            clock = Stopwatch(self._backend.synchronize)
            build_grid(cloud, options, self._backend, lap=clock.lap)
            runs.append(clock.seconds)
        return {stage: 1000 * statistics.median(run[stage] for run in runs) for stage in runs[0]}


def _dressed(xyz: Array, case: str, voxel_size: float, backend: Backend) -> PointCloud:
    """The points as a case wants them: reordered, crowded, or with attributes."""
    xp, order = backend.xp, case.removeprefix("index-")
    if order in ORDERS:
        xyz = reordered(xyz, order, voxel_size, backend)
    if case.endswith("crowded"):
        xyz = xyz.copy()
        xyz[::10] = xyz[0].copy()
    if case.startswith("features"):  # in 256ths, whose sums are exact in any order
        features = xp.empty((len(xyz), _FEATURE_WIDTH), np.float32)
        for k in range(_FEATURE_WIDTH):
            features[:, k] = xp.floor(workloads.uniform(len(xyz), 30 + k, xp) * 256) / 256
        return PointCloud(xyz, {"features": features})
    if not case.startswith("channels"):
        return PointCloud(xyz)
    draws = [(workloads.uniform(len(xyz), 20 + k, xp) * 256).astype(np.uint8) for k in range(4)]
    return PointCloud(xyz, {"color": xp.stack(draws[:3], axis=1), "class": draws[3] >> 5})


def packed_keys(xyz: Array, voxel_size: VoxelSize, backend: Backend) -> Array:
    """A uint64 for each point's voxel, by array operations that share nothing with a build."""
    xp = backend.xp
    keys, room = xp.zeros(len(xyz), np.int64), 1
    for axis, edge in enumerate(edges(voxel_size)):
        voxel = xp.floor(xyz[:, axis].astype(np.float64) * (1 / edge) + 0.5).astype(np.int64)
        voxel -= voxel.min()
        extent = int(voxel.max()) + 1
        if room * extent >= 2**63:  # too wide to pack: number what is there so far instead
            distinct, keys = xp.unique(keys, return_inverse=True)
            room = len(distinct)
        keys, room = keys * extent + voxel, room * extent
    return keys.view(np.uint64)


def check_build(
    built: Built, cloud: PointCloud, keys: Array, backend: Backend, counts: tuple[int, ...] | None
) -> None:
    """Raise unless the grid has the voxels of ``keys``, the known ``counts``, and every point."""
    grid, xp = built.grid, backend.xp
    found = (*grid.counts, int(grid.header["active_voxels"]))
    expect("nodes and voxels", found, counts or found)
    expect("voxels", found[-1], _changes(xp.sort(keys)) + 1)
    for array in grid.arrays:
        rows = grid.rows(array)
        if array.name == "count":
            expect("points counted", int(rows.sum(dtype=np.uint64)), len(cloud))
        elif array.name == "z":
            expect("highest point", float(rows[1:].max()), float(cloud.xyz[:, 2].max()))
        elif array.name == "features":
            voxel_of = xp.unique(keys, return_inverse=True)[1]
            sums = xp.bincount(voxel_of, cloud.attributes["features"][:, -1].astype(np.float64))
            means = (sums / xp.bincount(voxel_of)).astype(np.float32)
            expect("sum of the last feature's bits", _bit_sum(rows[:, -1].copy()), _bit_sum(means))
        elif array.name == "position":
            grouped = packed_keys(rows, built.voxel_size, backend)
            expect("runs of points", _changes(grouped) + 1, found[-1])
            expect("sum of the positions' bits", _bit_sum(rows), _bit_sum(cloud.xyz))


def _changes(keys: Array) -> int:
    return int((keys[1:] != keys[:-1]).sum())


def _bit_sum(rows: Array) -> int:
    return int(rows.view(np.uint32).sum(dtype=np.uint64))
