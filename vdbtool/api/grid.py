"""``Grid``. Each method checks its arguments, and calls the library where the grid is."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, BinaryIO, Literal, ParamSpec

from vdbtool.api import arguments
from vdbtool.api.interop import adopt, working_on
from vdbtool.arrays import Array
from vdbtool.errors import TooLargeError
from vdbtool.formats.clouds.names import position_or_voxel
from vdbtool.formats.clouds.options import texts
from vdbtool.formats.nvdb.writer import check_grid_ending, write_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec, choose, label
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import backend_of, select
from vdbtool.kernels.walk import Walk
from vdbtool.ops.channels import with_channel
from vdbtool.ops.combine import combine
from vdbtool.ops.morphology import dilate, erode
from vdbtool.output import StrPath, open_output
from vdbtool.progress import ignore
from vdbtool.query.probe import Probe, Prober
from vdbtool.query.stats import grid_stats
from vdbtool.query.voxel_rows import VoxelRows

_P = ParamSpec("_P")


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

    @property
    def voxel_size(self) -> tuple[float, float, float]:
        """The length of a voxel's edges along i, j and k, in world units."""
        return tuple(self._buffer.transform.voxel_size.tolist())

    @property
    def origin(self) -> tuple[float, float, float]:
        """The world position of the centre of voxel 0, 0, 0."""
        return tuple(self._buffer.transform.origin.tolist())

    @property
    def crs(self) -> str | None:
        """The coordinate system, as WKT or ``EPSG:n``, if the points had one."""
        return self._buffer.notes.get("crs")

    @property
    def channels(self) -> Mapping[str, Array]:
        """By name, a new array where the grid is, with a row for each row of ``voxels()``.

        A point grid has ``count``, and a grid of values has those, as ``export`` names them.
        """
        return _Channels(self._rows.readers(), self._backend)

    @cached_property
    def _rows(self) -> VoxelRows:
        return VoxelRows(self._buffer, self._backend)

    def to(self, device: str) -> "Grid":
        """This grid on ``cpu``, ``cuda`` or ``cuda:N``."""
        backend = select(device, like=self._buffer.data)
        with working_on(backend):
            return Grid(self._buffer.moved(backend.asarray))

    def stats(self) -> dict[str, Any]:
        """What ``vdbtool stats --json`` prints for this grid."""
        with working_on(self._backend):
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

        The work is done where the grid is. The answers are where ``positions`` is.
        """
        prober = Prober(
            self._buffer,
            self._backend,
            world=arguments.switch("world", world),
            sample=arguments.text("sample", sample),
            border=arguments.text("border", border, "background"),
            channels=None if channels is None else texts("channels", channels),
        )
        positions, _ = arguments.positions_of(positions, position_or_voxel(world))
        with working_on(home := backend_of(positions)), working_on(self._backend):
            return prober.answer(positions, home)

    def index(self, positions: Array, world: bool = False) -> Array:
        """The int64 row in ``voxels()`` of each (n, 3) voxel or ``world`` position, or -1."""
        world = arguments.switch("world", world)
        positions, _ = arguments.positions_of(positions, position_or_voxel(world))
        with working_on(self._backend):
            rows = self._rows.find(positions, world)
        with working_on(home := backend_of(positions)):
            return home.asarray(rows)

    def voxels(self) -> Array:
        """The (n, 3) int32 coordinates of the leaves' active voxels, in storage order.

        In a grid that ``build`` made, row ``i - 1`` is the voxel whose index is ``i``.
        """
        with working_on(self._backend):
            return Walk(self._buffer, self._backend).coordinates()

    def with_channel(self, name: str, values: Array) -> "Grid":
        """A copy of this index grid with a channel added or replaced, in the type of ``values``.

        Row ``i - 1`` belongs to the voxel whose index is ``i``. With one row more, row ``i`` does,
        and row 0 is the background. A row is from 1 to 1,024 numbers.
        """
        name, values = arguments.text("name", name, ""), adopt(values, "a channel")
        return self._apply(with_channel, self._buffer, name, values, self._backend)

    def dilate(self, steps: int = 1, neighbors: int = 26) -> "Grid":
        """With each voxel's 6, 18 or 26 neighbours made active too, ``steps`` times over."""
        steps, neighbors = arguments.whole("steps", steps, 1), arguments.neighbors(neighbors)
        return self._apply(dilate, self._buffer, self._backend, steps, neighbors)

    def erode(self, steps: int = 1, neighbors: int = 26) -> "Grid":
        """Without the voxels that have an inactive neighbour, ``steps`` times over."""
        steps, neighbors = arguments.whole("steps", steps, 1), arguments.neighbors(neighbors)
        return self._apply(erode, self._buffer, self._backend, steps, neighbors)

    def combine(
        self,
        other: "Grid",
        operation: Literal["union", "intersection", "difference", "change"] = "union",
    ) -> "Grid":
        """This grid and one of the same transform as one, on this grid's device."""
        if not isinstance(other, Grid):
            raise arguments.wrong("the other grid", "a Grid", other)
        operation = arguments.text("operation", operation, "union")
        return self._apply(combine, operation, self._buffer, other._buffer, self._backend)

    def raster(self, channel: str | None = None, reduce: str = "max") -> Array:
        """A cell for each column of voxels, north up, as ``vdbtool raster`` writes to ``.npy``."""
        from vdbtool.query.raster import rasterize

        channel, reduce = (
            arguments.text("channel", channel),
            arguments.text("reduce", reduce, "max"),
        )
        with working_on(self._backend):
            return rasterize(Walk(self._buffer, self._backend), channel, reduce).values

    def save(self, path: StrPath, *, codec: str = "none", checksum: bool = False) -> None:
        """Write a ``.nvdb`` file, whole or not at all. ``codec`` is none, zip or blosc."""
        check_grid_ending(path := arguments.path_of(path))
        with open_output(path) as file:
            self._write(file, codec, checksum)

    def to_bytes(self, *, codec: str = "none", checksum: bool = False) -> bytes:
        """The content of the file that ``save`` would write."""
        with io.BytesIO() as file:
            self._write(file, codec, checksum)
            return file.getvalue()

    def export(
        self,
        path: StrPath,
        *,
        format: str | None = None,
        what: Literal["voxels", "points"] | None = None,
        tiles: Literal["expand", "keep"] | None = None,
        scale: float | None = None,
        color_depth: int | None = None,
        codec: str | None = None,
        checksum: bool = False,
    ) -> None:
        """Write the voxels or points, or an OpenVDB grid, as ``vdbtool export`` does."""
        from vdbtool.jobs.export import ExportOptions, export, format_of

        path = arguments.path_of(path)
        options = ExportOptions(
            format_of(path, arguments.text("format", format)),
            what=arguments.text("what", what),
            tiles=arguments.text("tiles", tiles),
            scale=arguments.number("scale", scale),
            color_depth=arguments.whole("color_depth", color_depth),
            codec=arguments.text("codec", codec),
            checksum=arguments.switch("checksum", checksum) or None,
        )
        with working_on(self._backend):
            export(self._buffer, path, options, self._backend, ignore)

    def render(
        self,
        path: StrPath,
        *,
        size: int | Sequence[int] = (1280, 720),
        view: str | Sequence[float] | None = None,
        up: str | None = None,
        zoom: float = 1,
        color: str = "auto",
        colormap: str | None = None,
        range: Sequence[float] | None = None,
        style: Literal["auto", "smooth", "cubes"] = "auto",
        nodes: bool = False,
        legend: bool = True,
        background: Literal["dark", "light", "none"] = "dark",
        supersample: int = 1,
    ) -> None:
        """Draw a shaded picture to a PNG file, as ``vdbtool render`` does."""
        from vdbtool.render.canvas import check_png_name, save_png
        from vdbtool.render.frame import RenderOptions
        from vdbtool.render.picture import render

        check_png_name(path := arguments.path_of(path))
        given = dict(
            size=arguments.picture_size(size),
            view=view if isinstance(view, str) else arguments.numbers("view", view, 3),
            up=arguments.text("up", up),
            zoom=arguments.number("zoom", zoom),
            color=arguments.text("color", color),
            colormap=arguments.text("colormap", colormap),
            limits=arguments.numbers("range", range, 2),
            style=arguments.text("style", style),
            nodes=arguments.switch("nodes", nodes),
            legend=legend is None or arguments.switch("legend", legend),
            background=arguments.text("background", background),
            supersample=arguments.whole("supersample", supersample),
        )
        options = RenderOptions(**{name: v for name, v in given.items() if v is not None})
        with working_on(self._backend):
            save_png(render(self._buffer, options, self.device), path)

    def _apply(self, operation: Callable[_P, GridBuffer], *a: _P.args, **k: _P.kwargs) -> "Grid":
        try:
            with working_on(self._backend):
                return Grid(operation(*a, **k))
        except MemoryError:
            raise TooLargeError(f"{self.device} ran out of memory", "use a smaller grid") from None

    def _write(self, file: BinaryIO, codec: object, checksum: object) -> None:
        chosen = choose(Codec, arguments.text("codec", codec, "none").lower())
        checksum = arguments.switch("checksum", checksum)
        with working_on(self._backend):
            write_grid(file, self._buffer, codec=chosen, checksum=checksum)


class _Channels(Mapping[str, Array]):
    """Copies a channel when it is asked for: a view would let CuPy or PyTorch change the grid."""

    def __init__(self, readers: Mapping[str, Callable[[], Array]], backend: Backend) -> None:
        self._readers, self._backend = readers, backend

    def __repr__(self) -> str:
        return f"<channels {list(self)}>"

    def __getitem__(self, name: str) -> Array:
        with working_on(self._backend):
            return self._readers[name]()

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)
