"""A leaf's place in NanoVDB's order, as 12 big-endian bytes that sort as strings do:

| tile x, y, z, each biased by 2^19: 64 bits | 0: 5 | upper slot: 15 | lower slot: 12 |
"""

import numpy as np

from vdbtool.grid import layout
from vdbtool.grid.layout import INT32_MIN, LOWER, UPPER
from vdbtool.kernels.cpu.masks import run_heads

KEY = np.dtype("S12")
_FIELDS = np.dtype([("tile", ">u8"), ("path", ">u4")])
_LOWER_BITS = 3 * LOWER.bits
_LEAF_OFFSETS = LOWER.slot_offset(np.arange(LOWER.slots))


def leaf_keys(ijk: np.ndarray) -> np.ndarray:
    """The keys of the leaves that hold (n, 3) int32 voxels."""
    fields = np.empty(len(ijk), _FIELDS)
    fields["tile"] = layout.root_key(ijk ^ INT32_MIN)
    fields["path"] = UPPER.slot(*ijk.T) << _LOWER_BITS | LOWER.slot(*ijk.T)
    return fields.view(KEY)


def later_keys(keys: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
    """The keys that lie so many slots further on in the same tiles."""
    fields = keys.view(_FIELDS).copy()
    fields["path"] = fields["path"] + slots
    return fields.view(KEY)


def leaf_origins(keys: np.ndarray) -> np.ndarray:
    fields = keys.view(_FIELDS)
    path = fields["path"].astype(np.int32)
    heads = _new_nodes(fields)[1]
    lowers = layout.root_origin(fields["tile"][heads].astype(np.uint64)) ^ INT32_MIN
    lowers += UPPER.slot_offset(path[heads] >> _LOWER_BITS)
    return lowers.take(np.cumsum(heads) - 1, axis=0) + _LEAF_OFFSETS.take(
        path % LOWER.slots, axis=0
    )


def count_parents(keys: np.ndarray) -> tuple[int, int]:
    """The upper and the lower nodes above leaves that are in order."""
    uppers, lowers = _new_nodes(keys.view(_FIELDS))
    return int(np.count_nonzero(uppers)), int(np.count_nonzero(lowers))


def _new_nodes(fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    uppers = run_heads(fields["tile"])
    return uppers, uppers | run_heads(fields["path"] >> _LOWER_BITS)
