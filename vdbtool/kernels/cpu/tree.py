"""From points to leaves. Where the GPU sets bits, NumPy sorts one key for each point:

    | tile: 28 bits | upper slot: 15 | lower slot: 12 | leaf slot: 9 |

Ascending keys are NanoVDB's voxel order, and a key's high bits are the path to its node.
"""

import numpy as np

from vdbtool.arrays import Array, Pair, distinct, run_heads, unpack_bits
from vdbtool.grid import layout
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF, LOWER, TILE_SHIFT, UPPER, Level
from vdbtool.grid.plan import NodeCheck, NodeCounts
from vdbtool.grid.transform import Transform, nearest_voxel
from vdbtool.grid.volume import Leaves, Parents
from vdbtool.kernels.backend import VoxelRangeError
from vdbtool.kernels.cpu.choose import move
from vdbtool.kernels.cpu.sort import sort_in_place
from vdbtool.kernels.program import Deferred
from vdbtool.threads import blocks, in_threads

_LOWER_BIT, _UPPER_BIT, _TILE_BIT = 9, 21, 36
_DROPPED = np.uint64(2**64 - 1)
_SIGN_BITS = np.uint64(1 << 61 | 1 << 40 | 1 << 19)  # flipped, they make root keys sort as signed
_SMALL_BOX = 1 << 12  # tiles; a block within so few numbers them by their place in its box

#: What each x, y and z within a tile adds to a key.
_AXIS_PATHS = [
    (UPPER.slot(*ijk) << _UPPER_BIT | LOWER.slot(*ijk) << _LOWER_BIT | LEAF.slot(*ijk)).view("u8")
    for ijk in np.eye(3, dtype=np.int64)[:, :, None] * np.arange(UPPER.span)
]


class Voxelizer:
    """Finds the tree of a cloud, a level at a time. Call the three ``find`` methods in order."""

    def __init__(self, xyz: Array, transform: Transform, deferred: Deferred | None = None) -> None:
        if deferred:
            xyz = move(xyz, deferred.matrix)
            if deferred.chosen:
                xyz[~unpack_bits(deferred.chosen.masks).ravel()[: len(xyz)]] = np.nan
        self._xyz, self._transform = xyz, transform
        self._keys = np.empty(len(xyz), np.uint64)
        self.dropped = 0

    def find_lowers(self, check: NodeCheck) -> NodeCounts:
        """Find the tiles and their lower nodes. ``check`` may refuse a count before it is met."""
        spans = blocks(len(self._xyz))
        found = in_threads(self._make_keys, spans)
        tiles = np.concatenate([np.empty(0, np.uint64), *(tiles for tiles, _, _ in found)])
        tiles = distinct(np.sort(tiles))
        check(NodeCounts(len(tiles)))
        in_threads(lambda i: self._number_tiles(spans[i], *found[i], tiles), range(len(spans)))
        self._tile_keys = tiles ^ _SIGN_BITS
        self.dropped = sum(len(dropped) for _, _, dropped in found)

        ordered = sort_in_place(self._keys.copy())[: len(self._keys) - self.dropped]
        self._starts = np.flatnonzero(run_heads(ordered))
        self._voxels = ordered.take(self._starts)
        del ordered
        self._leaves = distinct(self._voxels >> _LOWER_BIT)
        self._lowers = distinct(self._leaves >> _UPPER_BIT - _LOWER_BIT)
        return NodeCounts(len(tiles), len(self._lowers))

    def find_leaves(self) -> NodeCounts:
        return NodeCounts(len(self._tile_keys), len(self._lowers), len(self._leaves))

    def find_voxels(self) -> Leaves:
        origins, parents = [layout.root_origin(self._tile_keys)], np.arange(len(self._tile_keys))
        for level, paths in ((UPPER, self._lowers.view("i8")), (LOWER, self._leaves.view("i8"))):
            above = origins[-1].take(parents.searchsorted(paths // level.slots), axis=0)
            origins, parents = [*origins, above + level.slot_offset(paths % level.slots)], paths
        self._voxel_count, self._words = len(self._voxels), _ranked_words(LEAF, self._voxels)
        del self._voxels
        bits, ranks = self._words.reshape(-1, LEAF.slots // 32, 2).transpose(2, 0, 1)
        masks = np.ascontiguousarray(bits).view("u8")
        starts = np.append(ranks[:, 0], self._voxel_count)
        return Leaves(origins[2], masks, starts, self._voxel_count, Parents(*origins[:2]))

    def misses_cache(self, size: int) -> bool:
        """Whether to avoid a gather from so many bytes, since the points are in no order.

        Only a GPU has a quicker way.
        """
        return False

    def number_points(self) -> Array:
        """Each point's voxel number as uint32; the count of voxels for a dropped point.

        Call it only once.
        """
        numbers = np.full(len(self._keys), self._voxel_count, np.uint32)
        path = (
            (UPPER, _ranked_words(UPPER, self._lowers), _UPPER_BIT),
            (LOWER, _ranked_words(LOWER, self._leaves), _LOWER_BIT),
            (LEAF, self._words, 0),
        )

        def descend(span: slice) -> None:
            kept = self._keys[span] != _DROPPED if self.dropped else slice(None)
            keys = self._keys[span][kept]
            node = keys >> _TILE_BIT
            for level, words, bit in path:
                slot = (keys >> bit).astype(np.uint32) & level.slots - 1
                word = words.take(node.astype(np.intp) * (level.slots // 32) + (slot >> 5), axis=0)
                node = word[:, 1] + np.bitwise_count(word[:, 0] & (np.uint32(1) << (slot & 31)) - 1)
            numbers[span][kept] = node

        in_threads(descend, blocks(len(numbers)))
        del self._keys  # a sort follows, and needs the memory
        return numbers

    def count_points(self) -> Array:
        """Each voxel's count of points as uint32."""
        return np.diff(self._starts, append=len(self._xyz) - self.dropped).astype(np.uint32)

    def _make_keys(self, span: slice) -> tuple[Array, Array, Array]:
        """Key a block's points, with tile codes of its own.

        Gives the block's tiles as sortable root keys, their codes, and its dropped rows.
        """
        ijk, dropped = _quantize(self._xyz[span], self._transform)
        if len(dropped) == ijk.shape[1]:
            self._keys[span] = 0
            return np.empty(0, np.uint64), np.empty(0, np.intp), dropped
        tiles, codes, code = _block_tiles(ijk)
        keys = self._keys[span]
        keys[:] = code
        keys <<= _TILE_BIT
        for paths, axis in zip(_AXIS_PATHS, ijk, strict=True):
            keys |= paths.take(axis & UPPER.span - 1)
        return tiles ^ _SIGN_BITS, codes, dropped

    def _number_tiles(
        self, span: slice, own: Array, codes: Array, dropped: Array, tiles: Array
    ) -> None:
        """Replace a block's tile codes by the tiles' numbers."""
        keys = self._keys[span]
        change = np.zeros(codes.max(initial=0) + 1, np.int64)
        change[codes] = (np.searchsorted(tiles, own) - codes) << _TILE_BIT
        if change.any():
            keys += change.view(np.uint64).take((keys >> _TILE_BIT).view(np.int64))
        keys[dropped] = _DROPPED


def _quantize(xyz: Array, transform: Transform) -> Pair:
    """(3, n) int32 voxels, and the rows that are not finite, which repeat a kept row's voxel."""
    with np.errstate(over="ignore", invalid="ignore"):
        voxel = nearest_voxel(transform.to_index(np.array(xyz, np.float64, order="F"))).T
    dropped = np.empty(0, np.intp)
    if not (voxel.min() >= INT32_MIN and voxel.max() <= INT32_MAX):
        finite = np.isfinite(xyz).all(axis=1)
        dropped = np.flatnonzero(~finite)
        voxel[:, dropped] = voxel[:, [finite.argmax()]] if finite.any() else 0
        if voxel.min() < INT32_MIN or voxel.max() > INT32_MAX:
            raise VoxelRangeError
    return voxel.astype(np.int32, order="C"), dropped


def _block_tiles(ijk: Array) -> tuple[Array, Array, Array]:
    """The root keys of the distinct tiles, a small code for each, and each voxel's code."""
    tile = ijk >> TILE_SHIFT
    low = tile.min(axis=1, keepdims=True)
    nx, ny, nz = (tile.max(axis=1) - low[:, 0] + 1).tolist()
    if nx * ny * nz > _SMALL_BOX:
        keys, code = np.unique(layout.root_key(ijk.T), return_inverse=True)
        return keys, np.arange(len(keys)), code
    tile -= low
    code = (tile[0] * ny + tile[1]) * nz + tile[2]
    codes = np.flatnonzero(np.bincount(code))
    origins = (np.array(np.unravel_index(codes, (nx, ny, nz))) + low) << TILE_SHIFT
    return layout.root_key(origins.T), codes, code


def _ranked_words(level: Level, paths: Array) -> Array:
    """The masks of the nodes that hold distinct, ascending ``paths``, as in ``cuda/masks.cuh``."""
    first = np.flatnonzero(run_heads(paths >> 5))  # each occupied word's first path
    word_paths, words_per_node = paths[first] >> 5, level.slots // 32
    new_node = run_heads(word_paths // words_per_node)
    place = (np.cumsum(new_node) - 1) * words_per_node + (word_paths % words_per_node).view("i8")
    words = np.zeros((np.count_nonzero(new_node) * words_per_node, 2), np.uint32)
    if len(paths):
        bits = np.uint32(1) << (paths.astype(np.uint32) & 31)
        words[place, 0] = np.bitwise_or.reduceat(bits, first)
        np.cumsum(np.bitwise_count(words[:-1, 0]), dtype=np.uint32, out=words[1:, 1])
    return words
