"""Look a grid up, or sample it, at many positions."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from vdbtool.arrays import Array, ceil_div, host_array, on_gpu, to_host
from vdbtool.errors import UsageError, VdbtoolError, check_choice
from vdbtool.grid.access import Border, Cache, Depth, Found, Sampling
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES, INT32_MAX, INT32_MIN, choose, label
from vdbtool.grid.transform import INDEX_SPACE, nearest_voxel
from vdbtool.grid.values import read_background
from vdbtool.kernels.backend import Backend

_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])
_BATCH = 1 << 21  # numbers, of which a row counts as 32 at least


@dataclass(frozen=True, eq=False)
class Probe:
    """A row for each position. ``ijk``, ``active`` and ``level`` are its nearest voxel's.

    A position that is not finite is inactive and has the background, at an ``ijk`` of all -2^31.
    """

    LEVELS: ClassVar[tuple[str, ...]] = tuple(map(label, Depth))

    ijk: Array  #: (n, 3) int32
    active: Array  #: bool
    level: Array  #: uint8: where the lookup ended, as a place in ``LEVELS``
    value: Array  #: the stored value, an index grid's index, or a point grid's number of points
    channels: Mapping[str, Array]


class PositionError(VdbtoolError):
    """The position in one row has no voxel, for a ``reason``."""

    def __init__(self, row: int, reason: str, remedy: str | None = None) -> None:
        super().__init__(f"row {row:,}: {reason}", remedy)
        self.row, self.reason = row, reason


class Prober:
    """Checked options for probing one grid, batch after batch, on one back end.

    A position that has no voxel is a ``PositionError`` unless it is ``excused``, and then inactive:
    one that is ``non-finite``, or with ``unreachable`` also one that is beyond int32.
    """

    def __init__(
        self,
        grid: GridBuffer,
        backend: Backend,
        *,
        world: bool = False,
        sample: str | None = None,
        border: str = "background",
        channels: Sequence[str] | None = None,
        cache: str = "none",
        excused: Literal["none", "non-finite", "unreachable"] = "non-finite",
    ) -> None:
        check_choice("sampling", "nearest" if sample is None else sample, ("nearest", "linear"))
        self.backend, self.world, self._excused = backend, world, excused
        self.linear = sample == "linear"
        self.border, self.cache = choose(Border, border), choose(Cache, cache)
        self.channels = pick_channels(grid, channels)
        self.transform = grid.transform if world else INDEX_SPACE
        self.whole = not world and sample is None  #: whether positions must be voxels
        with backend.active():
            self.grid = grid.moved(backend.asarray)

    def look_up(self, positions: Array) -> tuple[Array, Found]:
        """Each position's nearest voxel and what is there, on this back end."""
        with self.backend.active():
            ijk, found, _ = self._find(number_rows(positions, self.backend))
            return ijk, found

    def answer(self, positions: Array, home: Backend, *, as_stored: bool = False) -> Probe:
        """The answers, as arrays on ``home``. ``as_stored`` turns linear sampling off."""
        with self.backend.active():
            positions = number_rows(positions, self.backend)
            ijk, found, excused = self._find(positions)
            blends = self.linear and not as_stored
            value, *rows = (
                self._sample(positions, found, excused) if blends else self._take(found.value)
            )
        with home.active():
            ijk, active, level, value = map(home.asarray, (ijk, found.active, found.depth, value))
            names = (channel.name for channel in self.channels)
            channels = dict(zip(names, map(home.asarray, rows), strict=True))
        return Probe(ijk, active, level, value, channels)

    def _find(self, positions: Array) -> tuple[Array, Found, Array | None]:
        """The voxels, what is there, and which rows were excused if any were."""
        lookup, excused = self.backend.lookup, None
        ijk, bad_row = lookup.to_voxels(positions, self.transform, self.whole)
        if bad_row is not None and self._excused != "none":
            excused = self._excused_rows(positions)
            positions = self._at_origin(positions, excused)
            ijk, bad_row = lookup.to_voxels(positions, self.transform, self.whole)
        if bad_row is not None:
            raise PositionError(bad_row, *self._why_not(to_host(positions[bad_row])))
        found = lookup.lookup(self.grid, ijk, self.cache)
        if excused is not None:
            ijk[excused], found.value[excused] = INT32_MIN, self._background()
            found.depth[excused], found.active[excused] = int(Depth.BACKGROUND), False
        return ijk, found, excused

    @np.errstate(all="ignore")
    def _excused_rows(self, positions: Array) -> Array:
        doubles = self.backend.table.to_doubles(positions)
        if self._excused == "non-finite":
            fits = np.isfinite(doubles)
        else:
            voxels = nearest_voxel(self.transform.to_index(doubles))
            fits = (voxels >= INT32_MIN) & (voxels <= INT32_MAX)
        return self.backend.xp.flatnonzero(~(fits[:, 0] & fits[:, 1] & fits[:, 2]))

    def _at_origin(self, positions: Array, rows: Array) -> Array:
        """A copy with those rows at voxel 0,0,0, which any grid can answer."""
        moved = self.backend.table.to_doubles(positions).copy()
        moved[rows] = self.backend.asarray(self.transform.origin)
        return moved

    def _background(self) -> Array:
        return self.backend.asarray(read_background(self.grid))

    def _take(self, values: Array) -> list[Array]:
        take = self.backend.lookup.take_rows
        return [values, *(take(self.grid, channel, values) for channel in self.channels)]

    def _sample(self, positions: Array, found: Found, excused: Array | None) -> list[Array]:
        positions = positions if excused is None else self._at_origin(positions, excused)
        box = self.grid.root["box"].astype(np.float64)
        clamps = self.border == Border.CLAMP and (box[0] <= box[1]).all()
        is_index = self.grid.grid_type in INDEX_TYPES
        bounds, channels = box if clamps else _EVERYWHERE, self.channels if is_index else [None]
        how = Sampling(self.transform, bounds, active_only=self.border == Border.ACTIVE)
        sampled = self.backend.sample.linear(self.grid, positions, how, channels)
        if excused is not None:
            backgrounds = self._take(self._background())[is_index:]
            for rows, background in zip(sampled, backgrounds, strict=True):
                rows[excused] = self.backend.asarray(to_host(background), rows.dtype)
        return [found.value, *sampled] if is_index else sampled

    def _why_not(self, position: np.ndarray) -> tuple[str, str | None]:
        text = ",".join(f"{number:.15g}" for number in position.tolist())
        if not np.isfinite(position).all():
            return f"{text} is not finite", None
        if self.whole and (position != np.floor(position)).any():
            remedy = (
                "give `world=True` for a world position, or probe a fractional voxel with `sample=`"
            )
            return f"{text} is not a whole voxel", remedy
        return f"{text} is outside the voxel coordinates that a grid can have (int32)", None


def batch_rows(columns: Iterable[np.dtype]) -> int:
    """How many rows of these columns to answer at a time, so that wide ones take no more memory."""
    return ceil_div(_BATCH, max(32, sum(math.prod(dtype.shape) for dtype in columns)))


def number_rows(given: Array, backend: Backend, what: str = "position", width: int = 3) -> Array:
    """(n, width) numbers on ``backend``, of a type that kernels read. One row may come bare."""
    array = given if on_gpu(given) else host_array(given)
    if array.shape in ((width,), (0,)):
        array = array.reshape(array.size // width, width)
    if array.ndim != 2 or array.shape[1] != width or array.dtype.kind not in "iuf":
        raise UsageError(f"{what}s must be (n, {width}) numbers, not {array.shape} {array.dtype}")
    if np.ma.is_masked(given):
        row = int(np.ma.getmaskarray(given).argmax()) // width
        raise PositionError(row, f"the {what} is masked", "leave the masked rows out")
    usable = array.dtype.isnative and array.dtype.itemsize <= 8
    return backend.asarray(array, None if usable else np.float64)


def pick_channels(grid: GridBuffer, names: Sequence[str] | None) -> list[BlindArray]:
    """An index grid's channels of these names, or all of them."""
    present = {c.name: c for c in grid.channels} if grid.grid_type in INDEX_TYPES else {}
    wanted = list(present) if names is None else [names] if isinstance(names, str) else names
    for name in wanted:
        if name not in present:
            remedy = f"choose from {', '.join(present)}" if present else "it has no channels"
            raise UsageError(f"{grid.source}: has no channel named {name!r}", remedy)
    return [present[name] for name in dict.fromkeys(wanted)]
