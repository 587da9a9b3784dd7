"""The arguments that ``cuda/accessor.cuh``, ``map.cuh`` and ``transform.cuh`` take."""

from enum import IntEnum
from weakref import WeakKeyDictionary

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid import layout
from vdbtool.grid.buffer import GridBuffer, RootIndex
from vdbtool.grid.layout import GridType, offset_of
from vdbtool.grid.transform import Transform
from vdbtool.kernels.gpu.launch import address, by_value, struct

_ALL_BITS = 2**64 - 1
_MULTIPLIER = 0x9E3779B97F4A7C15

SCALAR = struct(kind="i4", bytes="i4")
TREE = struct(
    **dict.fromkeys(("start", "end", "background"), "u8"),
    **dict.fromkeys(("root", "lowers", "leaves"), "2u8"),
    scalar=SCALAR,
    **dict.fromkeys(("components", "leaf_kind", "code_bits", "entry_value", "upper_table"), "i4"),
    **dict.fromkeys(("lower_table", "leaf_values", "slot_bytes", "empty_tiles"), "i4"),
)
POSITIONS = struct(rows="u8", scalar=SCALAR, inverse="(3,3)f8", origin="3f8", axis_aligned="i8")
LATTICE = struct(origin="3f8", inverse="3f8")
MOTION = struct(rows="(3,4)f8")


class LeafKind(IntEnum):
    PLAIN = 0
    BITS = 1
    QUANTIZED = 2
    DENSE_INDEX = 3
    INDEX = 4
    POINTS = 5


_LEAF_KINDS = dict.fromkeys(layout.CODE_BITS, LeafKind.QUANTIZED) | {
    GridType.MASK: LeafKind.BITS,
    GridType.BOOL: LeafKind.BITS,
    GridType.DENSE_INDEX: LeafKind.DENSE_INDEX,
    GridType.INDEX: LeafKind.INDEX,
    GridType.POINTS: LeafKind.POINTS,
}

#: Each grid's argument, and the hash table that it points to, for as long as the grid lives.
_prepared: WeakKeyDictionary[GridBuffer, tuple[np.ndarray, Array]] = WeakKeyDictionary()


def tree_argument(grid: GridBuffer) -> np.ndarray:
    """A kernel's ``Tree``, by value, for a grid on the current GPU. Keep ``grid`` alive."""
    if grid not in _prepared:
        table, shift = hash_root(grid.root_index)
        slots = cupy.asarray(table, blocking=True)  # since any stream may use it from now on
        tree = _describe(grid)
        tree["root"] = address(slots), shift
        # Another thread may have been quicker, and be using its table already.
        _prepared.setdefault(grid, (tree.reshape(1).view(f"V{TREE.itemsize}"), slots))
    return _prepared[grid][0]


def scalar_argument(dtype: np.dtype) -> tuple[int, int]:
    """The fields of a kernel's ``Scalar``, for ``load_number``."""
    return ord(dtype.base.kind), dtype.base.itemsize


def lattice(transform: Transform) -> list[float]:
    """The fields of a kernel's ``Lattice``, for a transform with axis-aligned voxels."""
    return [*transform.origin.tolist(), *transform.inverse.diagonal().tolist()]


def positions_argument(positions: Array, transform: Transform) -> np.ndarray:
    """A kernel's ``Positions``, for contiguous (n, 3) numbers. Keep them alive."""
    rows = address(positions), *scalar_argument(positions.dtype)
    return by_value(
        POSITIONS, *rows, *transform.inverse.flat, *transform.origin, transform.axis_aligned
    )


class Fault:
    """The word in which a kernel's ``report`` keeps the first row that it could not answer."""

    def __init__(self) -> None:
        self.word = cupy.empty(1, np.uint64)
        self.word.data.memset_async(0xFF, self.word.nbytes)

    def row(self) -> int | None:
        """Waits for the kernel."""
        row = int(self.word.get()[0])
        return None if row == _ALL_BITS else row


def hash_root(index: RootIndex) -> tuple[np.ndarray, int]:
    """``RootHash``'s slots and shift.

    Taken in order of their home slots, the keys need no probing: each goes to its home, or else
    right after the one before it.
    """
    bits = max(4, (4 * len(index.keys)).bit_length())
    homes = home_slots(index.keys, 64 - bits)
    order, rank = np.argsort(homes), np.arange(len(homes))
    places = np.maximum.accumulate(homes[order] - rank) + rank
    table = np.full((places.max(initial=2**bits) + 2, 2), _ALL_BITS, np.uint64)
    table[places, 0], table[places, 1] = index.keys[order], index.targets[order].view(np.uint64)
    return table, 64 - bits


def home_slots(keys: np.ndarray, shift: int) -> np.ndarray:
    once = keys * np.uint64(_MULTIPLIER)
    return ((once ^ once >> 32) * np.uint64(_MULTIPLIER) >> shift).astype(np.int64)


def _describe(grid: GridBuffer) -> np.ndarray:
    nodes, start, value = grid.layout, address(grid.data), grid.value_dtype
    if start % layout.ALIGNMENT:
        raise ValueError("a grid on the device must start at a multiple of 32")
    tree = np.zeros((), TREE)
    tree["start"], tree["end"] = start, start + len(grid.data)
    tree["background"] = start + grid.start("root") + offset_of(nodes.root, "background")
    for field, level in (("lowers", "lower"), ("leaves", "leaf")):
        first, last = grid.extents[level]
        tree[field] = start + first, last + 1 - first
    tree["scalar"], tree["components"] = scalar_argument(value), (*value.shape, 1)[0]
    tree["leaf_kind"] = _LEAF_KINDS.get(grid.grid_type, LeafKind.PLAIN)
    tree["code_bits"] = layout.CODE_BITS.get(grid.grid_type, 0)
    tree["entry_value"] = offset_of(nodes.entry, "value")
    tree["upper_table"] = offset_of(nodes.upper, "table")
    tree["lower_table"] = offset_of(nodes.lower, "table")
    leaf_values = "values" if "values" in (nodes.leaf.names or ()) else "mask"
    tree["leaf_values"] = offset_of(nodes.leaf, leaf_values)
    tree["slot_bytes"] = nodes.upper["table"].base.itemsize
    numbers_only_active = grid.grid_type in (GridType.INDEX, GridType.POINTS)
    tree["empty_tiles"] = numbers_only_active and not grid.header["tile_counts"].any()
    return tree
