"""The voxel size of a cloud that does not fit in memory: the same that a build in memory finds."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from vdbtool.arrays import starts_of
from vdbtool.builder import sizing
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.limits import finite_bounds, join_bounds
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import naming
from vdbtool.grid.transform import VoxelSize
from vdbtool.jobs.chunks import ChunkReader
from vdbtool.jobs.out_of_core.executor import Job
from vdbtool.jobs.out_of_core.overlay import Overlay
from vdbtool.jobs.out_of_core.partition import Part
from vdbtool.jobs.out_of_core.rescan import finish_scan
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.jobs.out_of_core.scan import Scanner
from vdbtool.jobs.out_of_core.spill import Stored, discard, read_joined, spill_file
from vdbtool.jobs.out_of_core.union import cut_runs
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.ops.grouping import order_by_words

_PASS_SHARE = 0.2  # of the job that is left


def choose_voxel_size(
    reader: ChunkReader,
    options: BuildOptions,
    job: Job,
    batch: int,
    scanner: Callable[[BuildOptions], Scanner],
) -> VoxelSize:
    """``batch`` is the most points to hold at a time."""
    if options.voxel_size is not None:
        return options.voxel_size
    reader.spool(job.folder, batch)

    def positions() -> Iterator[np.ndarray]:
        return (cloud.xyz for cloud in reader.positions(batch, _PASS_SHARE))

    if options.resolution is not None:
        bounds = join_bounds(finite_bounds(xyz, CPU) for xyz in positions())
        return sizing.size_for_resolution(bounds, options.resolution)
    count = sum(map(len, positions())) if reader.count is None else reader.count
    if options.points_per_voxel is None:
        sample = take_sample(positions(), sizing.sample_rows(count))
        return sizing.suggest_voxel_size(sample, count, options.origin)
    distinct = _distinct(positions(), 2 * count // batch + 1, job.folder)
    bounds = join_bounds(finite_bounds(part.read(), CPU) for part in distinct)

    def fullest(size: float) -> int:
        counting = scanner(BuildOptions(size, origin=options.origin, type="float"))
        return _fullest_voxel(distinct, counting, job, reader.backend)

    with naming(job.name):
        size = sizing.size_for_limit(bounds, options.points_per_voxel, fullest)
    discard(distinct)
    return size


def take_sample(batches: Iterable[np.ndarray], rows: np.ndarray) -> np.ndarray:
    found, start = [], 0
    for xyz in batches:
        low, high = np.searchsorted(rows, [start, start + len(xyz)])
        found.append(xyz[rows[low:high] - start])
        start += len(xyz)
    return np.concatenate(found) if found else np.empty((0, 3))


def _distinct(batches: Iterable[np.ndarray], buckets: int, folder: str) -> list[Stored]:
    """The batches again, with each position only once: its repeats become NaN.

    A hash deals the positions out, so that equal ones meet in a bucket that fits in memory.
    """
    stored: list[Stored] = []
    dealt: list[list[Stored]] = [[] for _ in range(buckets)]
    with spill_file(folder) as add:
        for xyz in batches:
            xyz = sizing.distinct_positions(xyz, CPU)
            bucket = _hash(xyz) % buckets
            stored.append(add(xyz.take(np.argsort(bucket), axis=0)))
            edges = starts_of(np.bincount(bucket, minlength=buckets)).tolist()
            for parts, rows in zip(dealt, pairwise(edges), strict=True):
                parts.append(stored[-1][slice(*rows)])
    for parts in filter(None, dealt):
        _blank_repeats(parts)
    return stored


def _blank_repeats(parts: list[Stored]) -> None:
    xyz = read_joined(parts)
    order = order_by_words(xyz, CPU)
    ordered = xyz.take(order, axis=0)
    repeats = order[1:][(ordered[1:] == ordered[:-1]).all(axis=1)]
    if len(repeats):
        xyz[repeats] = np.nan
        for part, rows in zip(parts, np.split(xyz, np.cumsum([*map(len, parts)])), strict=False):
            part.write(rows)


def _hash(xyz: np.ndarray) -> np.ndarray:
    mixed = np.zeros(len(xyz), np.uint64)
    for word in xyz.view(np.uint32).T:
        mixed = (mixed ^ mixed >> 29 ^ word) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> 32).view(np.int64)


def scan_positions(
    positions: list[Stored], scanner: Scanner, job: Job, backend: Backend
) -> list[Run]:
    clouds = (PointCloud(backend.asarray(part.read())) for part in positions if len(part))
    scanned = [each for cloud in clouds for each in scanner.scan(cloud, backend)]
    return [each.run for each in finish_scan(scanned, scanner, job, backend)]


def _fullest_voxel(positions: list[Stored], scanner: Scanner, job: Job, backend: Backend) -> int:
    """Count the positions in every voxel at the scanner's size, without writing a grid."""
    runs = scan_positions(positions, scanner, job, backend)
    with job.executor.map(_most_points, cut_runs(runs, scanner.contents, job.executor)) as found:
        most = max(found, default=0)
    discard(run.masks for run in runs)
    return most


def _most_points(part: Part) -> int:
    return int(Overlay(part).voxel_points.max())
