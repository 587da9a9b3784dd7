"""The functions that make a cloud or a grid."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from vdbtool.api import arguments
from vdbtool.api.grid import Grid
from vdbtool.api.interop import working_on
from vdbtool.arrays import Array
from vdbtool.builder.build import build_grid
from vdbtool.builder.channel_specs import parse_channels
from vdbtool.builder.cloud import PointCloud, on_backend
from vdbtool.builder.limits import warn_of_degrees, warn_of_narrowing, warn_of_points
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.selected import build_selected
from vdbtool.errors import UsageError
from vdbtool.formats.clouds.options import read_options, texts
from vdbtool.formats.nvdb.reader import open_grids
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.placing import are_moved
from vdbtool.kernels.device import select
from vdbtool.output import StrPath


def read_points(
    *paths: StrPath | Iterable[StrPath],
    columns: str | Sequence[str] | None = None,
    device: str = "cpu",
    text_encoding: str | None = None,
    no_comments: bool = False,
    include: str | Sequence[str] | None = None,
    where: str | None = None,
    crop: str | ArrayLike | None = None,
    transform: StrPath | ArrayLike | None = None,
    poses: StrPath | ArrayLike | None = None,
) -> PointCloud:
    """Read point files, or folders of them, as one cloud. Non-finite points stay in place.

    The points are posed, transformed, cropped and tested by ``where``, in that order.
    """
    no_comments = arguments.switch("no_comments", no_comments)
    backend, options = select(device), read_options(columns, text_encoding, no_comments, include)
    selection = arguments.selection(where, crop, transform, poses, text_encoding)
    inputs = Inputs(arguments.paths_of(paths), options, selection)

    def read() -> PointCloud:
        inputs.warn_of_partial()
        cloud = inputs.read(inputs.attributes, backend)
        return replace(cloud, moved=are_moved(selection, inputs.headers))

    with working_on(backend):
        return inputs.run(read)


def build(
    points: PointCloud | Array,
    voxel_size: float | Sequence[float] | None = None,
    *,
    resolution: int | None = None,
    points_per_voxel: int | None = None,
    origin: Sequence[float] = (0.0, 0.0, 0.0),
    type: str = "auto",
    encoding: str = "auto",
    attributes: Mapping[str, Array] | None = None,
    channels: str | Sequence[str] = (),
    sort: str = "auto",
    sort_threshold: int | None = None,
    name: str | None = None,
    device: str | None = None,
    where: str | None = None,
    crop: str | ArrayLike | None = None,
    transform: StrPath | ArrayLike | None = None,
    thin: str | None = None,
    radius: float | str | None = None,
    half_width: float | None = None,
    from_normals: bool = False,
    free_space: bool = False,
    max_range: float | None = None,
) -> Grid:
    """Build a grid from a cloud, an (n, 3) array or a data frame, as ``vdbtool build`` does.

    ``attributes``, (n,) or (n, k), join the cloud's own. The grid stays where it was built.
    """
    given = arguments.cloud_of(points, attributes)
    options = BuildOptions(
        voxel_size=arguments.voxel_size(voxel_size),
        resolution=arguments.number("resolution", resolution, int),
        points_per_voxel=arguments.number("points_per_voxel", points_per_voxel, int),
        origin=arguments.numbers("origin", origin, 3) or (0.0, 0.0, 0.0),
        type=arguments.text("type", type, "auto"),
        encoding=arguments.text("encoding", encoding, "auto"),
        channels=parse_channels(texts("channels", channels)),
        sort=arguments.text("sort", sort, "auto"),
        sort_threshold=arguments.number("sort_threshold", sort_threshold, int),
        name=arguments.text("name", name),
        thin=arguments.text("thin", thin),
        radius=radius if isinstance(radius, str) else arguments.number("radius", radius),
        half_width=arguments.number("half_width", half_width),
        from_normals=arguments.switch("from_normals", from_normals),
        free_space=arguments.switch("free_space", free_space),
        max_range=arguments.number("max_range", max_range),
    )
    if options.free_space and isinstance(points, PointCloud) and points.moved:
        raise UsageError(
            "these points were moved as they were read, so their sensor is not at 0,0,0",
            "give a scan's pose to build as `transform=`, or use vdbtool build for posed files",
        )
    backend = select(device, like=given.xyz)
    with working_on(backend):
        cloud = on_backend(given, backend)
        if where is None and crop is None and transform is None and not options.free_space:
            built, filtered = build_grid(cloud, options, backend), 0
        else:
            selection = arguments.selection(where, crop, transform)
            built, filtered = build_selected(cloud, options, selection, backend)
        if (cloud.xyz.dtype == np.float64 or transform is not None) and built.totals.points:
            warn_of_narrowing(options, built.grid.header["world_box"], built.voxel_size)
        if cloud.crs or cloud.las:
            box = built.grid.header["world_box"]
            warn_of_degrees("", built.totals.points, box, cloud.crs, cloud.las, built.voxel_size)
        warn_of_points("", built.totals.points + built.cut, built.dropped, filtered)
        return Grid(built.grid)


def load(path: StrPath, *, grid: str | int | None = None, device: str = "cpu") -> Grid:
    """Read a ``.nvdb`` or ``.vdb`` file. ``grid`` is the name or the number of one of its grids."""
    file = open_grids(arguments.path_of(path), mapped=False)
    chosen = grid if type(grid) is int else arguments.text("grid", grid)
    return Grid(file.one(chosen)).to(device)
