"""Value blocks: how a ``.vdb`` file stores the slots of a node.

A block's size is known only once the block before it has been found, so ``BlockCodec.find`` is a
loop. The values of many blocks are then put in their slots at once.
"""

import struct
from collections.abc import Iterable

import numpy as np

from vdbtool.arrays import unpack_bits
from vdbtool.formats.vdb.cursor import VdbCursor, damaged, gather
from vdbtool.formats.vdb.frames import PIECE, unblosc, unzip
from vdbtool.formats.vdb.layout import TYPE_DTYPES, BlockMode, Compression

#: By mode: how many inactive values a block states, and whether a mask selects among two.
_STATED = np.array([0, 0, 1, 0, 1, 2, 0])
_SELECTS = np.array([0, 0, 0, 1, 1, 1, 0], bool)
_LENGTH = struct.Struct("<q")

#: Where a block's mode is, and its data as a ``PIECE``.
BLOCK = np.dtype([("mode", "i8"), *PIECE.descr])


class BlockCodec:
    """Reads the blocks of one grid. ``background`` is one value, as an array of one row."""

    def __init__(
        self, value_type: str, half: bool, flags: Compression, background: np.ndarray
    ) -> None:
        self.dtype, self.background = TYPE_DTYPES[value_type], background
        self._half = half and self.dtype.base.kind == "f" and self.dtype.base.itemsize > 2
        self._stored = np.dtype(("<f2", self.dtype.shape)) if self._half else self.dtype
        self._blosc, self._active_only = (
            Compression.BLOSC in flags,
            Compression.ACTIVE_ONLY in flags,
        )
        self._has_length = self._blosc or Compression.ZIP in flags
        is_bool = value_type in ("bool", "mask")
        self._negated = (background == 0).astype("u1") if is_bool else -background

    def find(
        self, cursor: VdbCursor, slots: int, actives: Iterable[int], gap: int = 0
    ) -> np.ndarray:
        """Pass over a ``BLOCK`` for each count of active slots, with ``gap`` bytes before each."""
        heads = (1 + _STATED * self.dtype.itemsize + _SELECTS * (slots // 8)).tolist()
        data, position, found = cursor.data, cursor.position, list[int]()
        item, every_slot = self._stored.itemsize, int(BlockMode.EVERY_SLOT)
        has_length, half, read_length = self._has_length, self._half, _LENGTH.unpack_from
        least_whole = every_slot if self._active_only else 0  # of the modes that store every slot
        try:
            for active in actives:
                start = position + gap
                if (mode := data[start]) > every_slot:
                    raise damaged(f"the values at byte {start:,} have the unknown mode {mode}")
                position = start + heads[mode]
                size = item * (active if mode < least_whole else slots)
                length = -size
                if has_length and (size or not half):
                    [length] = read_length(data, position)
                    position += 8
                    if length <= 0 and length != -size:
                        raise damaged(f"the values at byte {start:,} have the wrong size")
                found += start, position, length, size
                position += abs(length)
        except (IndexError, OverflowError, struct.error):
            position = max(position, len(data) + 1)
        cursor.skip(position - cursor.position)
        return np.array(found, np.int64).view(BLOCK)

    def decode(self, data: memoryview, blocks: np.ndarray, active: np.ndarray) -> np.ndarray:
        """(blocks, slots, ...) values, given (blocks, slots) booleans that say which are active."""
        slots, pieces = active.shape[1], blocks[["start", "length", "size"]]
        content = unblosc(data, pieces) if self._blosc else unzip(data, pieces)
        values = self._inactive(data, blocks["mode"], slots)
        stored = active | (blocks["size"] == slots * self._stored.itemsize)[:, None]
        with np.errstate(invalid="ignore"):  # widening a signalling NaN
            values[stored] = np.frombuffer(content, self._stored)
        return values

    def _inactive(self, data: memoryview, starts: np.ndarray, slots: int) -> np.ndarray:
        """Blocks in which every slot has the value that it has if it is inactive."""
        modes, width = gather(data, starts, np.dtype("u1")), self.dtype.itemsize
        stated, selects = _STATED[modes], _SELECTS[modes]
        pairs = np.empty((len(starts), 2), self.dtype)
        pairs[:, 0], pairs[:, 1] = self._negated, self.background
        pairs[modes == BlockMode.BACKGROUND, 0] = self.background
        for n in range(2):
            pairs[stated > n, n] = gather(data, starts[stated > n] + 1 + n * width, self.dtype)
        values = np.empty((len(starts), slots), self.dtype)
        values[~selects] = pairs[~selects, :1]
        masks = gather(data, (starts + 1 + stated * width)[selects], masks_dtype(slots))
        second = unpack_bits(masks).reshape(len(masks), slots, *[1] * len(self.dtype.shape))
        values[selects] = np.where(second, pairs[selects, 1:], pairs[selects, :1])
        return values


def masks_dtype(slots: int) -> np.dtype:
    return np.dtype(("u1", slots // 8))
