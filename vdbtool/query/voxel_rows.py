"""A row for each active voxel of the leaves, in the order of ``Walk.coordinates``."""

from collections.abc import Callable
from functools import partial

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.access import Depth
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.columns import named_arrays, value_name
from vdbtool.grid.layout import INDEX_TYPES, GridClass, GridType
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import GridInfo, Volume
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.walk import Cells, Walk
from vdbtool.ops.pack import pack
from vdbtool.query.probe import Prober
from vdbtool.threads import UnlockedProperty


class VoxelRows:
    """The rows of a grid that is on ``backend``.

    A voxel's index is its row plus 1 in a grid that is ``as_built``. Another writer may number
    tiles and statistics too, or order its root otherwise.
    """

    def __init__(self, grid: GridBuffer, backend: Backend) -> None:
        self._grid, self._backend = grid, backend

    def find(self, positions: Array, world: bool) -> Array:
        """The int64 row of each position's voxel, or -1."""
        backend = self._backend
        prober = Prober(self._numbered, backend, world=world, channels=(), excused="unreachable")
        found = prober.answer(positions, backend)
        has_row = found.active & (found.level == int(Depth.LEAF))
        return backend.xp.where(has_row, found.value.view(np.int64) - 1, -1)

    def readers(self) -> dict[str, Callable[[], Array]]:
        """By name, a function that makes a new array of each channel, or else of the values."""
        grid = self._grid
        if grid.grid_type in INDEX_TYPES:
            arrays = named_arrays(grid).items()
            return {name: partial(self._channel, array) for name, array in arrays}
        return {} if grid.grid_type == GridType.MASK else {value_name(grid): self._values}

    @UnlockedProperty
    def _numbered(self) -> GridBuffer:
        """An index grid of the same leaves, whose indices are rows plus 1: this one, if it is."""
        grid, backend = self._grid, self._backend
        if grid.grid_type == GridType.INDEX and self._is_in_order():
            return grid
        grid.check_keys()
        stored, leaves = Walk(grid, backend).leaves, Walk(grid, backend, sort_root=True).leaves
        firsts = backend.xp.empty(len(leaves.origins), np.int64)
        firsts[backend.leaves.find(leaves.origins, stored.origins)] = stored.starts[:-1] + 1
        info = GridInfo(GridType.INDEX, GridClass.INDEX_GRID, "", grid.transform)
        numbered = pack(Volume(info, leaves, firsts=firsts), backend)
        backend.synchronize()  # before another thread's stream can be given it
        return GridBuffer(numbered.data, grid.source)

    def _is_in_order(self) -> bool:
        if self._grid.as_built:
            return True
        indices = self._joined(lambda cells: cells.value, np.dtype(np.uint64))
        return bool((indices == self._backend.xp.arange(1, len(indices) + 1, dtype="u8")).all())

    def _channel(self, array: BlindArray) -> Array:
        if self._grid.as_built:
            return narrow(self._grid.rows(array)[1:].copy(), array)
        take = partial(self._backend.lookup.take_rows, self._grid, array)
        return self._joined(lambda cells: take(cells.value), array.dtype)

    def _values(self) -> Array:
        grid, stage = self._grid, self._backend.walk
        if has_points(grid):
            return self._joined(lambda cells: stage.points_at(grid, cells.slots)[1], np.dtype("u4"))
        return self._joined(lambda cells: cells.value, grid.value_dtype)

    def _joined(self, read: Callable[[Cells], Array], dtype: np.dtype) -> Array:
        """What ``read`` gives for each batch of voxels, end to end."""
        walk, start = Walk(self._grid, self._backend), 0
        rows = self._backend.xp.empty((walk.leaves.voxel_count, *dtype.shape), dtype.base)
        for cells in walk.voxels():
            rows[start : start + len(cells)] = read(cells)
            start += len(cells)
        return rows
