"""A condition on a grid's voxels: what its names mean, for single voxels and for whole cubes."""

from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np

from vdbtool.arrays import Array, Pair, to_host
from vdbtool.grid.access import Depth, Nodes, Slots
from vdbtool.grid.buffer import GridBuffer, narrow
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU
from vdbtool.kernels.program import Op
from vdbtool.ops.adjacency import cells_around
from vdbtool.ops.conditions import (
    Box,
    compile_condition,
    find_name,
    loadable,
    mark_rows,
    names_in,
    within,
)
from vdbtool.ops.expression import Term, combined
from vdbtool.ops.fields import VoxelField, rows_of
from vdbtool.ops.intervals import Interval, settle
from vdbtool.ops.sources import Source, scalar_sources

# No channel's name has a NUL.
_INDEX, _CENTRE, _NEIGHBORS, _VALUE = "\0index", "\0centre", "\0neighbors", "\0value"
_CROPPED = ("\0x", "\0y", "\0z")
_CORNERS = np.array([*product((0, 1), repeat=3)], np.int32)


class VoxelCondition:
    """``where`` and ``crop`` together, on the ``field`` of a grid that is on ``backend``."""

    def __init__(
        self,
        grid: GridBuffer,
        field: VoxelField,
        where: Term | None,
        crop: Box | None,
        backend: Backend,
    ) -> None:
        self._grid, self._region, self._backend = grid, field.region, backend
        self._columns = {column.array.name: column for column in field.columns}
        if field.holds_values or has_points(grid):
            self._columns["value"] = field.columns[0]
        tests = [] if crop is None else [within(crop, _CROPPED)]
        self._term = combined(Op.AND, *tests, *([] if where is None else [where]))
        known, cropped = self._known(), _components(_CENTRE, _CROPPED)
        self._sources = {
            name: cropped.get(name) or known[find_name(name, known)]
            for name in names_in(self._term)
        }

    def _known(self) -> dict[str, Source]:
        """A channel's name wins. The ``value`` of an index grid is its index."""
        known = _components(_INDEX, "ijk") | _components(_CENTRE, "xyz")
        known["neighbors"] = Source(_NEIGHBORS)
        if "value" not in self._columns:
            known["value"] = Source(_VALUE)
        own = scalar_sources({name: column.array.dtype for name, column in self._columns.items()})
        return known | {name: Source(*source) for name, source in own.items() if source[0]}

    def on_voxels(self, leaves: Leaves, rows: slice | Array) -> Array:
        """The masks of those voxels of some leaves that pass. ``rows`` are theirs in the field."""
        backend = self._backend

        @cache
        def read(name: str) -> Array:
            if name == _INDEX:
                positions = backend.walk.list_bits(
                    leaves.masks, (leaves.starts, leaves.voxel_count)
                )
                nodes = Nodes(leaves.starts, leaves.origins)  # whose offsets are not looked at
                return backend.walk.origins_at(Slots(Depth.LEAF, nodes, positions))
            if name == _CENTRE:
                return self._grid.transform.to_world(read(_INDEX))
            if name == _NEIGHBORS:
                around = cells_around(self._region, leaves.origins, Depth.LOWER, backend)
                return backend.adjacent.count_neighbors(self._region.leaves, leaves, around)
            return self._stored(name, rows, lambda: read(_INDEX))

        columns = {name: _part(read(str(a)), c) for name, (a, c) in self._sources.items()}
        read.cache_clear()
        flags = mark_rows(self._term, columns, leaves.voxel_count, backend)
        return backend.adjacent.select(leaves, flags)

    def on_cubes(self, origins: np.ndarray, rows: np.ndarray, depth: Depth, home: Depth) -> Pair:
        """Whether all voxels pass, and whether any may, in cubes the size of a tile at ``depth``.

        They lie in the tiles at ``home`` that have these ``rows``. The arrays are on the host.
        """
        backend, reach = self._backend, np.int32(depth.span - 1)

        @cache
        def read(name: str) -> Pair:
            if name == _INDEX:
                return origins, origins + reach
            if name == _CENTRE:
                corners = [self._grid.transform.to_world(origins + c * reach) for c in _CORNERS]
                return np.minimum.reduce(corners), np.maximum.reduce(corners)
            if name == _NEIGHBORS:  # a cube's corner has 7 within it
                least = np.where(self._are_enclosed(origins, depth, home), 26, 7)
                return least, np.full_like(least, 26)
            stored = self._stored(name, backend.asarray(rows), lambda: backend.asarray(origins))
            return (held := to_host(stored)), held

        columns = {
            name: Interval(*(loadable(name, _part(end, c), CPU) for end in read(str(a))))
            for name, (a, c) in self._sources.items()
        }
        program = compile_condition(self._term, {n: c.low.dtype for n, c in columns.items()})
        return settle(program, columns, len(origins))

    def _stored(self, name: str, rows: slice | Array, ijk: Callable[[], Array]) -> Array:
        if name == _VALUE:
            return self._backend.lookup.lookup(self._grid, ijk()).value
        return narrow(rows_of(self._columns[name])[rows], self._columns[name].array)

    def _are_enclosed(self, origins: np.ndarray, depth: Depth, home: Depth) -> np.ndarray:
        """Whether there are tiles on all sides. Only those on their tile's rim are looked up."""
        within = origins & home.span - 1
        enclosed = ((within > 0) & (within < home.span - depth.span)).all(axis=1)
        rim = self._backend.asarray(origins[~enclosed])
        around = to_host(cells_around(self._region, rim, depth, self._backend))
        enclosed[~enclosed] = (around >= len(self._region.leaves.origins)).all(axis=1)
        return enclosed


def _components(vector: str, names: str | tuple[str, ...]) -> dict[str, Source]:
    return {name: Source(vector, column) for column, name in enumerate(names)}


def _part(rows: Array, column: int | None) -> Array:
    return rows if column is None else rows[:, column]
