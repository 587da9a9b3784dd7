"""The public API. It takes and gives NumPy or CuPy arrays, and never prints or exits.

``device`` is ``auto``, ``cpu``, ``cuda`` or ``cuda:N``; None reads ``VDBTOOL_DEVICE``, then means
``auto``. Faults are ``VdbtoolError`` and cautions are ``VdbtoolWarning``.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from vdbtool import arguments
from vdbtool.arrays import Array
from vdbtool.builder.build import build_grid
from vdbtool.builder.channel_specs import parse_channels
from vdbtool.builder.cloud import PointCloud, on_backend
from vdbtool.builder.limits import warn_of_degrees, warn_of_narrowing, warn_of_points
from vdbtool.builder.options import BuildOptions
from vdbtool.formats.clouds.names import position_or_voxel
from vdbtool.formats.clouds.options import read_options, texts
from vdbtool.formats.nvdb.reader import open_grids
from vdbtool.formats.nvdb.writer import check_grid_ending, write_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec, choose, label
from vdbtool.jobs.inputs import Inputs
from vdbtool.kernels.device import backend_of, select
from vdbtool.kernels.walk import Walk
from vdbtool.ops.channels import with_channel
from vdbtool.output import StrPath, open_output
from vdbtool.query.probe import Probe, Prober
from vdbtool.query.stats import grid_stats


class Grid:
    """A NanoVDB grid on the host or on a GPU, from ``build`` or ``load``. It never changes."""

    def __init__(self, buffer: GridBuffer) -> None:
        self._buffer, self._backend = buffer, backend_of(buffer.data)

    def __repr__(self) -> str:
        return f"<Grid {self.name!r}: {self.type}, {self.active_voxels:,} voxels, on {self.device}>"

    @property
    def name(self) -> str:
        return self._buffer.name

    @property
    def type(self) -> str:
        """``points``, ``index``, ``float``, or another of NanoVDB's types."""
        return label(self._buffer.grid_type)

    @property
    def active_voxels(self) -> int:
        return int(self._buffer.header["active_voxels"])

    @property
    def device(self) -> str:
        return self._backend.name

    def to(self, device: str) -> "Grid":
        """This grid on ``cpu``, ``cuda`` or ``cuda:N``."""
        backend = select(device, like=self._buffer.data)
        with backend.active():
            return Grid(self._buffer.moved(backend.asarray))

    def stats(self) -> dict[str, Any]:
        """What ``vdbtool stats --json`` prints for this grid."""
        with self._backend.active():
            return grid_stats(Walk(self._buffer, self._backend))

    def probe(
        self,
        positions: Array,
        *,
        world: bool = False,
        sample: Literal["nearest", "linear"] | None = None,
        border: Literal["background", "clamp", "active"] = "background",
        channels: Sequence[str] | None = None,
    ) -> Probe:
        """What the grid holds at (n, 3) voxel coordinates, or with ``world`` at world positions.

        The work is done where the grid is. Answers are NumPy or CuPy arrays as ``positions`` is.
        """
        grid, backend = self._buffer, self._backend
        prober = Prober(
            grid,
            backend,
            world=arguments.switch("world", world),
            sample=arguments.text("sample", sample),
            border=arguments.text("border", border, "background"),
            channels=None if channels is None else texts("channels", channels),
        )
        positions, _ = arguments.positions_of(positions, position_or_voxel(world))
        return prober.answer(positions, backend_of(positions))

    def voxels(self) -> Array:
        """The (n, 3) int32 coordinates of the leaves' active voxels, in storage order.

        In a grid that ``build`` made, row ``i - 1`` is the voxel whose index is ``i``.
        """
        with self._backend.active():
            return Walk(self._buffer, self._backend).coordinates()

    def with_channel(self, name: str, values: Array) -> "Grid":
        """A copy of this index grid with a channel added or replaced, in the type of ``values``.

        Row ``i - 1`` belongs to the voxel whose index is ``i``. With one row more, row ``i`` does,
        and row 0 is the background. A row is one number or three.
        """
        with self._backend.active():
            return Grid(
                with_channel(self._buffer, arguments.text("name", name, ""), values, self._backend)
            )

    def save(self, path: StrPath, *, codec: str = "none", checksum: bool = False) -> None:
        """Write a ``.nvdb`` file, whole or not at all. ``codec`` is none, zip or blosc."""
        chosen = choose(Codec, arguments.text("codec", codec, "none").lower())
        checksum = arguments.switch("checksum", checksum)
        check_grid_ending(path := arguments.path_of(path))
        with self._backend.active(), open_output(path) as file:
            write_grid(file, self._buffer, codec=chosen, checksum=checksum)


def read_points(
    *paths: StrPath | Iterable[StrPath],
    columns: str | Sequence[str] | None = None,
    device: str = "cpu",
    text_encoding: str | None = None,
    no_comments: bool = False,
    include: str | Sequence[str] | None = None,
) -> PointCloud:
    """Read point files, or folders of them, as one cloud. Non-finite points stay in place."""
    no_comments = arguments.switch("no_comments", no_comments)
    backend, options = select(device), read_options(columns, text_encoding, no_comments, include)
    inputs = Inputs(arguments.paths_of(paths), options)

    def read() -> PointCloud:
        inputs.warn_of_partial()
        return inputs.read(inputs.attributes, backend)

    with backend.active():
        return inputs.run(read)


def build(
    points: PointCloud | Array,
    voxel_size: float | None = None,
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
) -> Grid:
    """Build a grid from a cloud, an (n, 3) array or a data frame, as ``vdbtool build`` does.

    ``attributes`` are added to the cloud's own. The grid stays on the device that built it.
    """
    cloud = arguments.cloud_of(points, attributes)
    options = BuildOptions(
        voxel_size=arguments.number("voxel_size", voxel_size),
        resolution=arguments.number("resolution", resolution, int),
        points_per_voxel=arguments.number("points_per_voxel", points_per_voxel, int),
        origin=arguments.triple("origin", origin),
        type=arguments.text("type", type, "auto"),
        encoding=arguments.text("encoding", encoding, "auto"),
        channels=parse_channels(texts("channels", channels)),
        sort=arguments.text("sort", sort, "auto"),
        sort_threshold=arguments.number("sort_threshold", sort_threshold, int),
        name=arguments.text("name", name),
    )
    backend = select(device, like=cloud.xyz)
    with backend.active():
        cloud = on_backend(cloud, backend)
        built = build_grid(cloud, options, backend)
        if cloud.xyz.dtype == np.float64 and built.totals.points:
            warn_of_narrowing(options, built.grid.header["world_box"], built.voxel_size)
        if cloud.crs or cloud.las:
            box = built.grid.header["world_box"]
            warn_of_degrees("", built.totals.points, box, cloud.crs, cloud.las)
    warn_of_points("", built.totals.points, built.dropped)
    return Grid(built.grid)


def load(path: StrPath, *, grid: str | None = None, device: str = "cpu") -> Grid:
    """Read a ``.nvdb`` file into memory. ``grid`` names one grid of a file that has several."""
    file = open_grids(arguments.path_of(path), mapped=False)
    return Grid(file.one(arguments.text("grid", grid))).to(device)
