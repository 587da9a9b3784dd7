"""Build a grid in memory: find the tree, order the points if need be, allocate once, fill."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array, put_bytes, view_rows
from vdbtool.builder.channels import fill_channel, store
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.contents import Contents, Totals
from vdbtool.builder.limits import LeafOverflowError, MemoryBudget, check_leaf_points, out_of_range
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels, no_lap
from vdbtool.errors import TooLargeError, warn
from vdbtool.grid.blind import BlindArray, storage_dtype
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.encodings import Encoding
from vdbtool.grid.layout import LEAF, MAX_LEAF_POINTS, GridType, Semantic
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import Backend
from vdbtool.kernels.topology import MAX_POINTS, VoxelRangeError


class Built(NamedTuple):
    grid: GridBuffer
    totals: Totals
    dropped: int
    voxel_size: float
    sort: SortChoice | None


def build_grid(
    cloud: PointCloud,
    options: BuildOptions,
    backend: Backend,
    lap: Callable[[str], None] = no_lap,
    memory_limit: int | None = None,
) -> Built:
    """``cloud`` is on ``backend`` already. ``lap`` is called as each stage ends."""
    if len(cloud) > MAX_POINTS:
        raise TooLargeError(
            f"{len(cloud):,} points are more than the {MAX_POINTS:,} of a build in memory; "
            "use vdbtool build, which works in parts"
        )
    contents = Contents(options, cloud.xyz.dtype, attribute_dtypes(cloud), cloud.crs)
    budget = MemoryBudget(backend, contents.grid_type, memory_limit)
    try:
        voxel_size = choose_voxel_size(cloud.xyz, options, backend, budget.allow_nodes)
        voxels = find_voxels(cloud.xyz, voxel_size, options, backend, budget.allow_nodes, lap)
        totals = Totals(voxels.topology.counts, len(voxels), voxels.kept)
        try:
            grid = _assemble(contents, totals, cloud, voxels, budget)
        except LeafOverflowError as overflow:
            contents = Contents(count_instead(options, overflow), cloud.xyz.dtype, {}, cloud.crs)
            grid = _assemble(contents, totals, cloud, voxels, budget)
    except MemoryError:
        raise TooLargeError(
            f"{backend.name} ran out of memory; use a larger voxel size or fewer points"
        ) from None
    return Built(grid, totals, voxels.dropped, voxel_size, voxels.sort)


def find_voxels(
    xyz: Array,
    voxel_size: float,
    options: BuildOptions,
    backend: Backend,
    allow: Callable[[NodeCounts], None],
    lap: Callable[[str], None] = no_lap,
) -> Voxels:
    if options.voxel_size is None:
        lap("size")
    transform = Transform.uniform(voxel_size, options.origin)
    sorting = options.sort, options.sort_threshold
    try:
        return Voxels(xyz, transform, backend, allow, lap, *sorting)
    except VoxelRangeError:
        raise out_of_range(xyz, transform) from None


def count_instead(options: BuildOptions, overflow: LeafOverflowError) -> BuildOptions:
    """What ``auto`` builds when a point grid cannot be. Any other type raises ``overflow``."""
    if options.type != "auto" or options.encoding != "auto":
        raise overflow
    cause = str(overflow).rpartition(";")[0]
    warn(f"{cause}, so this is an index grid of counts; smaller voxels would keep points")
    return replace(options, type="index", channels=(COUNT_CHANNEL,))


def _check_leaves(contents: Contents, voxels: Voxels) -> None:
    most = voxels.kept - len(voxels) + LEAF.slots  # if every other voxel had a single point
    if contents.grid_type == GridType.POINTS and most > MAX_LEAF_POINTS:
        check_leaf_points(
            voxels.backend.sort.fullest_leaf(voxels.runs.starts, voxels.topology.leaf)
        )


def _assemble(
    contents: Contents, totals: Totals, cloud: PointCloud, voxels: Voxels, budget: MemoryBudget
) -> GridBuffer:
    nodes, topology = voxels.backend.nodes, voxels.topology
    payload = _leaf_payload(contents, cloud, voxels)
    tree, blind = contents.plan(totals)
    budget.allow_grid(blind.grid_size)
    data = nodes.allocate(tree, blind.grid_size)

    nodes.write_nodes(data, tree, topology, payload)
    voxels.lap("nodes")
    arrays = [view_rows(data, a.offset, a.stored, a.length) for a in blind.arrays]
    if contents.grid_type == GridType.POINTS:
        fill_positions(contents.encoding, cloud.xyz, voxels, arrays[0])
        for array, out in zip(blind.arrays[1:], arrays[1:], strict=True):
            fill_attribute(array, cloud.attributes[array.name], voxels, out)
        voxels.lap("points")
    elif arrays:
        # Counts come last: they are free if another channel has sorted the points.
        jobs = zip(contents.channels, blind.arrays, arrays, strict=True)
        for channel, array, out in sorted(jobs, key=lambda job: job[0].source == "count"):
            put_bytes(data, array.offset, bytes(array.stored.itemsize))  # the background's row
            fill_channel(channel, cloud, voxels, out[1:])
        voxels.lap("channels")

    # On a GPU, the host works these out while the kernels above are still running.
    header = contents.header(tree, blind, totals, voxels.transform)
    nodes.write_root(data, tree, voxels.transform, header)
    for offset, patch in blind.patches():
        put_bytes(data, offset, patch)
    _check_leaves(contents, voxels)  # last, since it waits for the device and hardly ever fails
    voxels.lap("nodes")
    return GridBuffer(data)


def _leaf_payload(contents: Contents, cloud: PointCloud, voxels: Voxels) -> Array:
    if contents.grid_type == GridType.POINTS:
        return voxels.runs.starts
    if contents.grid_type == GridType.INDEX:
        return None
    [channel], backend = contents.channels, voxels.backend
    values = backend.xp.empty(len(voxels), storage_dtype(channel.dtype))
    fill_channel(channel, cloud, voxels, values)
    if values.dtype != np.float32:
        values, typed = backend.xp.empty(len(voxels), np.float32), values
        store(typed, values.dtype, values, f"channel {channel.name!r}", backend)
    voxels.lap("channels")
    return values


def fill_positions(encoding: Encoding, xyz: Array, voxels: Voxels, out: Array) -> None:
    rows, order = voxels.backend.rows, voxels.runs.order
    if encoding.is_id:
        out[...] = order
    elif encoding.space == Semantic.WORLD:
        rows.gather(xyz, order, out)
    else:
        rows.encode(xyz, order, voxels.transform, encoding.space == Semantic.VOXEL, out)


def fill_attribute(array: BlindArray, rows: Array, voxels: Voxels, out: Array) -> None:
    backend, order = voxels.backend, voxels.runs.order
    if array.stored != array.dtype and rows.itemsize == 8:  # no stored type holds every value
        store(backend.rows.gather(rows, order), array.dtype, out, repr(array.name), backend)
    else:
        backend.rows.gather(rows, order, out)
