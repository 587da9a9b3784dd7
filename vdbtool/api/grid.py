"""``Grid``. Each method checks its arguments, and calls the library where the grid is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from vdbtool.api import arguments
from vdbtool.api.interop import adopt, working_on
from vdbtool.api.outputs import GridOutputs
from vdbtool.arrays import Array, on_gpu
from vdbtool.errors import TooLargeError, UsageError
from vdbtool.formats.clouds.names import POSITION, position_or_voxel
from vdbtool.formats.clouds.options import texts
from vdbtool.grid.layout import label
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import backend_of, select
from vdbtool.kernels.walk import Walk
from vdbtool.ops import labeling
from vdbtool.ops.adjacency import neighbor_rows
from vdbtool.ops.channels import with_channel
from vdbtool.ops.coarsen import coarsen
from vdbtool.ops.combine import combine
from vdbtool.ops.filtering import filter_grid
from vdbtool.ops.morphology import dilate, erode
from vdbtool.ops.refine import refine
from vdbtool.query.finder import Finder, Hit
from vdbtool.query.mesh import Mesh, find_mesh
from vdbtool.query.nearest import NearestFinder
from vdbtool.query.probe import Probe, Prober
from vdbtool.query.raycast import Raycaster
from vdbtool.query.stats import grid_stats
from vdbtool.query.voxel_rows import VoxelRows

_P = ParamSpec("_P")
_T = TypeVar("_T")
_F = TypeVar("_F", bound=Finder)


class Grid(GridOutputs):
    """A NanoVDB grid on the host or on a GPU, from ``build`` or ``load``. It never changes."""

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

    def raycast(
        self,
        origins: Array,
        directions: Array | None = None,
        *,
        max_distance: float | None = None,
        channels: Sequence[str] | None = None,
    ) -> Hit:
        """The first active voxel on each ray, or a level set's surface, in world space.

        Give (n, 3) of each, or one of either for all rays, or (n, 6) in ``origins`` alone. The work
        is done where the grid is. The answers are on a GPU if either array is.
        """
        origins, directions = arguments.rays_of(origins, directions)
        home = backend_of(directions if on_gpu(directions) else origins)
        with working_on(home), working_on(self._backend):
            caster = self._finder(Raycaster, max_distance, channels)
            if directions is None:
                return caster.answer(origins, home)
            return caster.cast(origins, directions, home)

    def nearest(
        self,
        positions: Array,
        *,
        max_distance: float | None = None,
        channels: Sequence[str] | None = None,
    ) -> Hit:
        """The active voxel whose centre is nearest to each (n, 3) position, in world space.

        A tie takes the least ``ijk``. The work is done where the grid is, and the answers are where
        the positions are.
        """
        positions, _ = arguments.positions_of(positions, POSITION)
        with working_on(home := backend_of(positions)), working_on(self._backend):
            return self._finder(NearestFinder, max_distance, channels).answer(positions, home)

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

    def neighbors(self, n: int = 26) -> Array:
        """(voxels, n) int64: the row of each neighbour or -1, by offset in lexicographic order."""
        n = arguments.whole("n", n, 26)
        return self._run(neighbor_rows, self._buffer, self._backend, n)

    def with_channel(self, name: str, values: Array) -> "Grid":
        """A copy of this index grid with a channel added or replaced, in the type of ``values``.

        Row ``i - 1`` belongs to the voxel whose index is ``i``. With one row more, row ``i`` does,
        and row 0 is the background. A row is from 1 to 1,024 numbers.
        """
        name, values = arguments.text("name", name, ""), adopt(values, "a channel")
        return Grid(self._run(with_channel, self._buffer, name, values, self._backend))

    def dilate(self, steps: int = 1, neighbors: int = 26) -> "Grid":
        """With each voxel's 6, 18 or 26 neighbours made active too, ``steps`` times over."""
        steps, neighbors = arguments.whole("steps", steps, 1), arguments.neighbors(neighbors)
        return Grid(self._run(dilate, self._buffer, self._backend, steps, neighbors))

    def erode(self, steps: int = 1, neighbors: int = 26) -> "Grid":
        """Without the voxels that have an inactive neighbour, ``steps`` times over."""
        steps, neighbors = arguments.whole("steps", steps, 1), arguments.neighbors(neighbors)
        return Grid(self._run(erode, self._buffer, self._backend, steps, neighbors))

    def coarsen(self, factor: int = 2, channels: str | Sequence[str] = ()) -> "Grid":
        """With voxels ``factor`` times as wide. ``channels`` name reductions, as in ``z:max``."""
        factor, channels = arguments.whole("factor", factor, 2), texts("channels", channels)
        return Grid(self._run(coarsen, self._buffer, self._backend, factor, channels))

    def refine(self, factor: int = 2) -> "Grid":
        """With each voxel divided ``factor`` times along each axis, into voxels of its values."""
        factor = arguments.whole("factor", factor, 2)
        return Grid(self._run(refine, self._buffer, self._backend, factor))

    def filter(
        self, where: str | Array | None = None, *, crop: str | ArrayLike | None = None
    ) -> "Grid":
        """The voxels in a world box for which ``where`` holds.

        That is a condition, or a boolean for each row of ``voxels()``, which keeps all tiles.
        """
        if where is None and crop is None:
            raise UsageError("nothing says which voxels to keep", "give `where=` or `crop=`")
        keep = None
        if not isinstance(where, str | None):
            keep, where = arguments.booleans(where), None
        condition, box = arguments.tests(where, crop)
        return Grid(self._run(filter_grid, self._buffer, self._backend, condition, box, keep))

    def combine(
        self,
        other: "Grid",
        operation: Literal["union", "intersection", "difference", "change"] = "union",
    ) -> "Grid":
        """This grid and one of the same transform as one, on this grid's device."""
        if not isinstance(other, Grid):
            raise arguments.wrong("the other grid", "a Grid", other)
        operation = arguments.text("operation", operation, "union")
        return Grid(self._run(combine, operation, self._buffer, other._buffer, self._backend))

    def label(self, neighbors: int = 26) -> "Grid":
        """An index grid whose ``component`` and ``component_size`` tell its connected parts."""
        neighbors = arguments.neighbors(neighbors)
        return Grid(self._run(labeling.label, self._buffer, self._backend, neighbors))

    def raster(self, channel: str | None = None, reduce: str = "max") -> Array:
        """A cell for each column of voxels, north up, as ``vdbtool raster`` writes to ``.npy``."""
        from vdbtool.query.raster import rasterize

        channel, reduce = (
            arguments.text("channel", channel),
            arguments.text("reduce", reduce, "max"),
        )
        with working_on(self._backend):
            return rasterize(Walk(self._buffer, self._backend), channel, reduce).values

    def mesh(self, iso: float | None = None, channels: str | Sequence[str] = ()) -> Mesh:
        """The surface where the values cross ``iso``, or else that of the active voxels.

        Its vertices have the grid's colours, if there are any, and these ``channels``.
        """
        iso, channels = arguments.number("iso", iso), texts("channels", channels)
        return self._run(find_mesh, self._buffer, self._backend, iso, channels)

    def _finder(
        self, kind: Callable[..., _F], max_distance: object, channels: Sequence[str] | None
    ) -> _F:
        limit = arguments.number("max_distance", max_distance)
        names = None if channels is None else texts("channels", channels)
        return kind(self._buffer, self._backend, max_distance=limit, channels=names)

    def _run(self, work: Callable[_P, _T], *a: _P.args, **k: _P.kwargs) -> _T:
        try:
            with working_on(self._backend):
                return work(*a, **k)
        except MemoryError:
            raise TooLargeError(f"{self.device} ran out of memory", "use a smaller grid") from None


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
