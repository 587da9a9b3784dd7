"""Build a grid in memory: find its leaves, order the points if need be, and pack it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from vdbtool.arrays import Array, put_bytes
from vdbtool.builder.channel_specs import COUNT, Channel
from vdbtool.builder.channels import as_floats, fill_channel, source_rows
from vdbtool.builder.cloud import PointCloud, attribute_dtypes
from vdbtool.builder.contents import Contents, Totals, contents_of
from vdbtool.builder.limits import LeafOverflowError, check_leaf_points
from vdbtool.builder.options import COUNT_CHANNEL, BuildOptions
from vdbtool.builder.ordering import SortChoice
from vdbtool.builder.sizing import choose_voxel_size
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import TooLargeError, warn
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, MAX_LEAF_POINTS, GridType, Semantic
from vdbtool.grid.transform import Transform, VoxelSize
from vdbtool.grid.volume import Volume
from vdbtool.kernels.backend import MAX_POINTS, Backend
from vdbtool.kernels.program import Deferred
from vdbtool.ops.budget import MemoryBudget
from vdbtool.ops.convert import new_rows, store
from vdbtool.ops.pack import NewGrid
from vdbtool.ops.sources import Source
from vdbtool.progress import Lap, ignore


class Built(NamedTuple):
    grid: GridBuffer
    totals: Totals
    dropped: int
    voxel_size: VoxelSize
    sort: SortChoice | None
    unusable: int = 0  #: points of a surface with no radius or normal; not among the ``dropped``
    cut: int = 0  #: points of a map that are beyond its greatest range; nor are they


def build_grid(
    cloud: PointCloud,
    options: BuildOptions,
    backend: Backend,
    *,
    lap: Lap = ignore,
    memory_limit: int | None = None,
    deferred: Deferred | None = None,
) -> Built:
    """The grid of a cloud that is on ``backend`` already. ``lap`` is called as each stage ends.

    ``deferred`` is only for a build that needs the positions for nothing but their voxels.
    """
    if len(cloud) > MAX_POINTS:
        raise TooLargeError(
            f"{len(cloud):,} points are more than the {MAX_POINTS:,} of a build in memory",
            "use vdbtool build, which works in parts",
        )
    grid_type = GridType.FLOAT if options.is_surface else GridType[options.grid_type.upper()]
    budget = MemoryBudget(backend, grid_type, memory_limit)
    describe = partial(contents_of, position_dtype=cloud.xyz.dtype, crs=cloud.crs, las=cloud.las)
    try:
        if (size := options.voxel_size) is None:
            size = choose_voxel_size(cloud.xyz, options, backend, budget.check_nodes)
            lap("size")
        transform = Transform.aligned(size, options.origin)
        if options.is_surface:
            from vdbtool.builder.surfaces import build_surface

            grid, cells = build_surface(cloud, options, transform, backend, memory_limit, lap)
            totals = Totals(grid.counts, int(grid.header["active_voxels"]), cells.kept)
            unusable = len(cloud) - cells.kept - cells.dropped
            return Built(grid, totals, cells.dropped, size, cells.sort, unusable)
        voxelizer = backend.tree.Voxelizer(cloud.xyz, transform, deferred)
        # A GPU is at work meanwhile, which a small build notices.
        contents = describe(options, attributes=attribute_dtypes(cloud)).placed(transform)
        voxels = Voxels(
            cloud.xyz,
            transform,
            backend,
            check=budget.check_nodes,
            lap=lap,
            options=options,
            voxelizer=voxelizer,
        )
        if options.thin:
            voxels.thin(options.thin, cloud.xyz)
        try:
            grid = _pack(contents, cloud, voxels, budget)
        except LeafOverflowError as overflow:
            contents = describe(count_instead(options, overflow), attributes={})
            grid = _pack(contents.placed(transform), cloud, voxels, budget)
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
    """Rows are sorted, gathered or reduced straight into the grid."""
    backend, totals, leaves, values = voxels.backend, voxels.totals, voxels.leaves, None
    if contents.needs_order:
        # A GPU finds the numbers while the grid is laid out. No points still report a sort.
        _ = voxels.numbers if voxels.count else voxels.order
    info, arrays, channels, encoding = contents.counted(totals)
    count = totals.points if encoding else None
    grid = NewGrid(
        info, leaves, arrays, backend, tiles={}, value_count=count, check_size=limit.check_size
    )
    voxels.lap("nodes")
    if encoding:
        for number, out in enumerate(grid.rows):
            fill_points(contents, number, cloud, voxels, out)
        values = voxels.starts
        voxels.lap("points")
    elif info.grid_type == GridType.FLOAT:
        values = new_rows(voxels.count, channels[0].dtype, backend)
        _fill_channels(channels, cloud, voxels, [values])
        values = as_floats(channels[0], values, backend)
    elif channels:
        for array, out in zip(arrays, grid.rows, strict=True):
            put_bytes(out.view("u1").ravel(), 0, bytes(array.stored.itemsize))
        _fill_channels(channels, cloud, voxels, [out[1:] for out in grid.rows])
    finished = grid.finish(Volume(info, leaves, active_values=values))
    # Last, since it waits for the device and hardly ever fails.
    if encoding and totals.points - totals.voxels + LEAF.slots > MAX_LEAF_POINTS:
        check_leaf_points(grid.overflow())
    voxels.lap("nodes")
    return finished


def _fill_channels(
    channels: Sequence[Channel], cloud: PointCloud, voxels: Voxels, outs: list[Array]
) -> None:
    """Counts come last, since any sort makes them free."""
    for channel, out in sorted(
        zip(channels, outs, strict=True), key=lambda c: c[0].source == COUNT
    ):
        parts, column = channel.parts, None
        if len(parts) == 1:  # a component is read where it is
            parts, column = (Source(parts[0].attribute),), parts[0].column
        rows = source_rows(cloud, parts, voxels.backend) if parts else cloud.xyz
        fill_channel(channel, rows, voxels, out, column)
        voxels.lap("channels")


def fill_points(
    contents: Contents, number: int, cloud: PointCloud, voxels: Voxels, out: Array
) -> None:
    """One of a point grid's arrays: the encoded positions, or else an attribute."""
    backend, array = voxels.backend, contents.arrays[number]
    rows = cloud.attributes[array.name] if number else cloud.xyz
    if array.stored != array.dtype and rows.itemsize == 8:  # no stored type holds every value
        store(voxels.in_order(rows), array.dtype, out, repr(array.name), backend)
    elif number or array.semantic == Semantic.WORLD:
        voxels.in_order(rows, out, last=number + 1 == len(contents.arrays))
    elif array.semantic == Semantic.POINT_ID:
        out[...] = voxels.order
    else:
        within_voxel = array.semantic == Semantic.VOXEL
        backend.rows.encode(rows, voxels.order, voxels.transform, within_voxel, out)
