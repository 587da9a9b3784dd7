"""Build a grid in memory: find its leaves, order the points if need be, and pack it."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from vdbtool.arrays import Array, put_bytes
from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.channels import as_floats, fill_channel, source_rows
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.contents import Contents, Totals, contents_of
from vdbtool.builder.limits import LeafOverflowError, MemoryBudget, check_leaf_points
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import TooLargeError, warn
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, MAX_LEAF_POINTS, GridType, Semantic
from vdbtool.grid.transform import Transform
from vdbtool.grid.volume import Column, Volume
from vdbtool.kernels.backend import MAX_POINTS, Backend
from vdbtool.ops.convert import new_rows, store
from vdbtool.ops.pack import pack
from vdbtool.progress import Lap, ignore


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
    *,
    lap: Lap = ignore,
    memory_limit: int | None = None,
) -> Built:
    """The grid of a cloud that is on ``backend`` already. ``lap`` is called as each stage ends."""
    if len(cloud) > MAX_POINTS:
        raise TooLargeError(
            f"{len(cloud):,} points are more than the {MAX_POINTS:,} of a build in memory",
            "use vdbtool build, which works in parts",
        )
    contents = contents_of(options, cloud.xyz.dtype, attribute_dtypes(cloud), cloud.crs, cloud.las)
    budget = MemoryBudget(backend, contents.info.grid_type, memory_limit)
    try:
        size = choose_voxel_size(cloud.xyz, options, backend, budget.check_nodes)
        if options.voxel_size is None:
            lap("size")
        transform = Transform.uniform(size, options.origin)
        voxels = Voxels(
            cloud.xyz, transform, backend, check=budget.check_nodes, lap=lap, options=options
        )
        try:
            grid = _pack(contents, cloud, voxels, budget)
        except LeafOverflowError as overflow:
            counts_only = count_instead(options, overflow)
            contents = contents_of(counts_only, cloud.xyz.dtype, {}, cloud.crs, cloud.las)
            grid = _pack(contents, cloud, voxels, budget)
    except MemoryError:
        remedy = "use a larger voxel size or fewer points"
        raise TooLargeError(f"{backend.name} ran out of memory", remedy) from None
    return Built(grid, voxels.totals, voxels.dropped, size, voxels.sort)


def count_instead(options: BuildOptions, overflow: LeafOverflowError) -> BuildOptions:
    """What ``auto`` builds when a point grid cannot be. Any other type raises ``overflow``."""
    if options.type != "auto" or options.encoding != "auto":
        raise overflow
    warn(f"{overflow.cause}, so this is an index grid of counts; smaller voxels would keep points")
    return replace(options, type="index", channels=(COUNT_CHANNEL,))


def _pack(contents: Contents, cloud: PointCloud, voxels: Voxels, limit: MemoryBudget) -> GridBuffer:
    """Rows are gathered or reduced straight into the grid."""
    backend, totals, values = voxels.backend, voxels.totals, None
    info, arrays, channels, encoding = contents.placed(voxels.transform).counted(totals)
    if encoding:
        values = voxels.ordered.starts
    elif any(c.source != COUNT and c.reduce not in ("mode", "median") for c in channels):
        _ = voxels.ordered  # before any count, which is then free

    def reduce(channel: Channel, out: Array) -> None:
        rows = source_rows(cloud, channel.attribute, channel.column, backend)
        fill_channel(channel, rows, voxels, out)

    def fill(number: int, out: Array) -> None:
        voxels.lap("nodes")
        if encoding:
            fill_points(contents, number, cloud, voxels, out)
        else:
            put_bytes(out.view("u1").ravel(), 0, bytes(arrays[number].stored.itemsize))
            reduce(channels[number], out[1:])
        voxels.lap("points" if encoding else "channels")

    if info.grid_type == GridType.FLOAT:
        values = new_rows(voxels.count, channels[0].dtype, backend)
        reduce(channels[0], values)
        values = as_floats(channels[0], values, backend)
        voxels.lap("channels")
    columns = [Column(array, partial(fill, number)) for number, array in enumerate(arrays)]
    count = totals.points if encoding else None
    volume = Volume(info, voxels.leaves, active_values=values, columns=columns, value_count=count)
    grid = pack(volume, backend, limit.check_size)
    # Last, since it waits for the device and hardly ever fails.
    if encoding and totals.points - totals.voxels + LEAF.slots > MAX_LEAF_POINTS:
        check_leaf_points(backend.sort.longest_run(voxels.ordered.starts, voxels.leaves.starts))
    voxels.lap("nodes")
    return grid


def fill_points(
    contents: Contents, number: int, cloud: PointCloud, voxels: Voxels, out: Array
) -> None:
    """One of a point grid's arrays: the encoded positions, or else an attribute."""
    backend, order, array = voxels.backend, voxels.ordered.order, contents.arrays[number]
    rows = cloud.attributes[array.name] if number else cloud.xyz
    if array.stored != array.dtype and rows.itemsize == 8:  # no stored type holds every value
        store(backend.rows.gather(rows, order), array.dtype, out, repr(array.name), backend)
    elif number or array.semantic == Semantic.WORLD:
        backend.rows.gather(rows, order, out)
    elif array.semantic == Semantic.POINT_ID:
        out[...] = order
    else:
        backend.rows.encode(rows, order, voxels.transform, array.semantic == Semantic.VOXEL, out)
