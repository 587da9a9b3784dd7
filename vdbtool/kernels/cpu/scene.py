"""What a picture needs of every leaf before a ray is cast. Boxes are (n, 2, 3) inclusive int32."""

import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import LEAF
from vdbtool.grid.volume import Leaves
from vdbtool.kernels.pixels import FAR, Dots
from vdbtool.threads import blocks, in_threads, map_rows

_DEEPEST = FAR / 10


def first_voxels(leaves: Leaves) -> Array:
    """(n, 3) int32: each leaf's first active voxel, or its origin if it has none."""
    offsets = LEAF.slot_offset(np.arange(LEAF.slots))

    def find(rows: slice) -> Array:
        masks = leaves.masks[rows]
        place = (masks != 0).argmax(axis=1)
        word = masks[np.arange(len(masks)), place]
        slot = 64 * place + (np.bitwise_count(~word & word - 1) & 63)
        return leaves.origins[rows] + offsets.take(slot, axis=0)

    return map_rows(find, len(leaves.masks))


def trimmed_box(boxes: Array, skipped: int) -> np.ndarray:
    """On the host: the box around all, but for the ``skipped`` outermost at each of its faces."""

    def face(column: int) -> int:
        rank = skipped if column < 3 else -1 - skipped
        return np.partition(boxes.reshape(-1, 6)[:, column], rank)[rank]

    return np.array(in_threads(face, range(6)), np.int32).reshape(2, 3)


def extent(boxes: Array, matrix: np.ndarray) -> np.ndarray:
    """On the host: the least and the greatest of ``matrix @ p``, for p in any box's voxels."""

    def measure(rows: slice) -> Array:
        low, high = boxes[rows].transpose(1, 2, 0).astype(np.float64, order="C")
        centre, reach = (
            _product(matrix, (low + high) / 2),
            _product(abs(matrix), (high + 1 - low) / 2),
        )
        return np.stack([(centre - reach).min(axis=1), (centre + reach).max(axis=1)])

    found = np.array(in_threads(measure, blocks(len(boxes), 1 << 14)))
    return np.stack([found[:, 0].min(axis=0), found[:, 1].max(axis=0)])


def make_dots(ijk: Array, projection: np.ndarray) -> Dots:
    """A dot for each voxel. Of those that fall in one pixel, the first of the nearest is seen."""
    width, height = projection["size"].tolist()
    dots = Dots(np.zeros(len(ijk), np.int64), np.full(len(ijk), FAR), ijk)

    @np.errstate(all="ignore")
    def project(rows: slice) -> None:
        axes = ijk[rows].T.astype(np.float64, order="C")
        x, y, depth = _product(projection["matrix"], axes) + projection["offset"][:, None]
        pixel_width = projection["base"] + projection["spread"] * depth
        x, y = x / pixel_width, y / pixel_width
        seen = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (depth >= projection["nearest"])
        dots.pixel[rows][seen] = y[seen].astype(np.int64) * width + x[seen].astype(np.int64)
        dots.depth[rows][seen] = np.minimum(abs(depth[seen]), _DEEPEST)

    in_threads(project, blocks(len(ijk), 1 << 14))
    keys = dots.depth.view(np.uint32).astype(np.int64) << 32 | np.arange(len(ijk))
    nearest = np.full(width * height, np.iinfo(np.int64).max)
    np.minimum.at(nearest, dots.pixel, keys)
    dots.depth[nearest.take(dots.pixel) != keys] = FAR
    return dots


def _product(matrix: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """``matrix @ axes``, summed from left to right: ``@`` would leave the rounding to BLAS."""
    return matrix[:, :1] * axes[0] + matrix[:, 1:2] * axes[1] + matrix[:, 2:] * axes[2]
