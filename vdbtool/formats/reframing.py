"""Other world coordinates for an export: with the grid's middle at zero, or with y up.

(x, y, z)  to  (x, y, z) - center,  and then for y up  to  (x, z, -y)
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from vdbtool.arrays import Array
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.grid.blind import BlindArray
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Semantic
from vdbtool.grid.transform import Transform

#: Three numbers that are no vector in the world: colours, texture coordinates, a splat's sizes.
_NO_VECTOR = re.compile(r"(?i).*(colou?r|rgb).*|cd|f_dc|uvw?|scales?")


class Move(NamedTuple):
    """What becomes of a column's rows."""

    dtype: np.dtype
    apply: Callable[[Array], Array]


class Reframing(NamedTuple):
    center: tuple[float, ...] | None = None  #: the position that becomes zero
    y_up: bool = False

    @property
    def changes(self) -> bool:
        return self.center is not None or self.y_up

    def transform(self, old: Transform) -> Transform:
        """The one that puts each voxel where its old position goes."""
        if not self.changes:
            return old
        matrix, inverse = self.directions(old.matrix.T).T, self.directions(old.inverse)
        return Transform(matrix, inverse, self.positions(old.origin[None])[0])

    def positions(self, xyz: Array) -> Array:
        """Of (n, 3) rows, on their device. Those that are moved become doubles."""
        if self.center is not None:
            xyz = xyz.astype(np.float64) - np.asarray(self.center, like=xyz)
        return self.directions(xyz)

    def directions(self, vectors: Array) -> Array:
        if not self.y_up:
            return vectors
        return np.stack([vectors[:, 0], vectors[:, 2], _negated(vectors[:, 1])], axis=1)

    def move_array(self, array: BlindArray) -> Move | None:
        """For a channel or an attribute, unless it stays as it is."""
        source = "color" if array.semantic == Semantic.COLOR else array.notes.get("source")
        return self._move(array.name, array.dtype, source or array.name, array.notes.get("reduce"))

    def move_values(self, grid: GridBuffer) -> Move | None:
        """Likewise, for a grid's own values."""
        return self._move(grid.name, grid.value_dtype)

    def move_positions(self, dtype: np.dtype) -> Move | None:
        return self._move("position", dtype, "position")

    def table(self, table: Table, moves: Mapping[str, Move | None]) -> Table:
        """A table with these moves made, and without what it said of the old coordinates."""
        if not self.changes:
            return table
        made = {name: move for name, move in moves.items() if move}

        def moved(batch: TableBatch, wanted: Collection[str]) -> TableRows:
            rows = batch(wanted).items()
            return {name: made[name].apply(r) if name in made else r for name, r in rows}

        stale = ("geo_keys", "offset", *("scale", "degrees") * self.y_up)
        return replace(
            table,
            columns={**table.columns, **{name: move.dtype for name, move in made.items()}},
            batches=lambda: (partial(moved, batch) for batch in table.batches()),
            crs=None,
            las={key: note for key, note in table.las.items() if key not in stale},
        )

    def _move(
        self, name: str, dtype: np.dtype, source: str = "", reduce: str | None = None
    ) -> Move | None:
        is_vector = dtype.shape == (3,) and dtype.base.kind in "fi"
        if not is_vector or _NO_VECTOR.fullmatch(source) or _NO_VECTOR.fullmatch(name):
            return None
        if source == "position" and reduce not in ("sum", "std") and self.center is not None:
            return Move(np.dtype("3f8"), self.positions)
        if not self.y_up:
            return None
        return Move(dtype, _swapped if reduce == "std" else self.directions)


AS_IT_IS = Reframing()


def center_of(grid: GridBuffer) -> tuple[float, ...]:
    """The middle of the grid's box, in as few digits as keep it within half a voxel."""
    low, high = box = grid.root["box"]
    with np.errstate(all="ignore"):
        middle = grid.transform.to_world(box.mean(axis=0, keepdims=True))[0]
        size = float(grid.transform.voxel_size.min())
    if not (np.isfinite(middle).all() and (low <= high).all() and 0 < size < math.inf):
        return 0.0, 0.0, 0.0
    return tuple(round(value, -math.floor(math.log10(size))) + 0.0 for value in middle.tolist())


def _swapped(sizes: Array) -> Array:
    return np.stack([sizes[:, 0], sizes[:, 2], sizes[:, 1]], axis=1)


def _negated(values: Array) -> Array:
    """Zero gains no sign, and the least integer becomes the greatest."""
    if values.dtype.kind == "i":
        return -np.maximum(values, values.dtype.type(-np.iinfo(values.dtype).max))
    bits = values.copy().view(f"u{values.itemsize}")  # as floats, a GPU would flush the smallest
    sign = bits.dtype.type(1 << 8 * values.itemsize - 1)
    return np.where(bits == 0, bits, bits ^ sign).view(values.dtype)
