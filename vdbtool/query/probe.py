"""Look a grid up, or sample it, at many positions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vdbtool.arrays import Array, host_array, on_gpu, to_host
from vdbtool.errors import UsageError, VdbtoolError, check_choice
from vdbtool.grid.access import Border, Cache, Depth, Found, Sampling
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import INDEX_TYPES, choose, label
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.kernels.backend import Backend

_EVERYWHERE = np.array([[-np.inf] * 3, [np.inf] * 3])


@dataclass(frozen=True, eq=False)
class Probe:
    """A row for each position. ``ijk``, ``active`` and ``level`` are its nearest voxel's."""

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
    """Checked options for probing one grid, batch after batch, on one back end."""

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
    ) -> None:
        check_choice("sampling", "nearest" if sample is None else sample, ("nearest", "linear"))
        self.backend = backend
        self.linear = sample == "linear"
        self.border, self.cache = choose(Border, border), choose(Cache, cache)
        self.channels = _pick_channels(grid, channels)
        self.transform = grid.transform if world else INDEX_SPACE
        self._whole = not world and sample is None
        with backend.active():
            self.grid = grid.moved(backend.asarray)

    def look_up(self, positions: Array) -> tuple[Array, Found]:
        """Each position's nearest voxel and what is there, on this back end."""
        with self.backend.active():
            positions = self._numbers(positions)
            ijk, bad_row = self.backend.lookup.to_voxels(positions, self.transform, self._whole)
            if bad_row is not None:
                raise PositionError(bad_row, *self._why_not(to_host(positions[bad_row])))
            return ijk, self.backend.lookup.lookup(self.grid, ijk, self.cache)

    def answer(self, positions: Array, home: Backend, *, as_stored: bool = False) -> Probe:
        """The answers, as arrays on ``home``. ``as_stored`` turns linear sampling off."""
        with self.backend.active():
            positions = self._numbers(positions)
            ijk, found = self.look_up(positions)
            blends = self.linear and not as_stored
            value, *rows = self._sample(positions, found) if blends else self._take(found)
        with home.active():
            ijk, active, level, value = map(home.asarray, (ijk, found.active, found.depth, value))
            names = (channel.name for channel in self.channels)
            channels = dict(zip(names, map(home.asarray, rows), strict=True))
        return Probe(ijk, active, level, value, channels)

    def _take(self, found: Found) -> list[Array]:
        take = self.backend.lookup.take_rows
        return [found.value, *(take(self.grid, channel, found.value) for channel in self.channels)]

    def _sample(self, positions: Array, found: Found) -> list[Array]:
        box = self.grid.root["box"].astype(np.float64)
        clamps = self.border == Border.CLAMP and (box[0] <= box[1]).all()
        is_index = self.grid.grid_type in INDEX_TYPES
        bounds, channels = box if clamps else _EVERYWHERE, self.channels if is_index else [None]
        how = Sampling(self.transform, bounds, active_only=self.border == Border.ACTIVE)
        sampled = self.backend.sample.linear(self.grid, positions, how, channels)
        return [found.value, *sampled] if is_index else sampled

    def _numbers(self, positions: Array) -> Array:
        array = positions if on_gpu(positions) else host_array(positions)
        if array.shape in ((3,), (0,)):
            array = array.reshape(array.size // 3, 3)
        if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iuf":
            raise UsageError(f"positions must be (n, 3) numbers, not {array.shape} {array.dtype}")
        if np.ma.is_masked(positions):
            row = int(np.ma.getmaskarray(positions).argmax()) // 3
            raise PositionError(row, "the position is masked", "leave the masked rows out")
        usable = array.dtype.isnative and array.dtype.itemsize <= 8
        return self.backend.asarray(array, None if usable else np.float64)

    def _why_not(self, position: np.ndarray) -> tuple[str, str | None]:
        text = ",".join(f"{number:.15g}" for number in position.tolist())
        if not np.isfinite(position).all():
            return f"{text} is not finite", None
        if self._whole and (position != np.floor(position)).any():
            remedy = "give `world=True` for a world position, or `sample=` for a fractional voxel"
            return f"{text} is not a whole voxel", remedy
        return f"{text} is outside the voxel coordinates that a grid can have (int32)", None


def _pick_channels(grid: GridBuffer, names: Sequence[str] | None) -> list[BlindArray]:
    present = {c.name: c for c in grid.channels} if grid.grid_type in INDEX_TYPES else {}
    wanted = list(present) if names is None else [names] if isinstance(names, str) else names
    for name in wanted:
        if name not in present:
            remedy = f"choose from {', '.join(present)}" if present else "it has no channels"
            raise UsageError(f"{grid.source}: has no channel named {name!r}", remedy)
    return [present[name] for name in dict.fromkeys(wanted)]
