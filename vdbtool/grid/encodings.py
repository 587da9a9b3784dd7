"""The eight ways in which a point grid stores positions, as blind array 0."""

from typing import NamedTuple

import numpy as np

from vdbtool.grid.layout import BlindClass, GridClass, Semantic


class Encoding(NamedTuple):
    """With g a point's fractional voxel coordinates and f = g - voxel, in [-0.5, 0.5):

    ``POINT_ID`` stores the point's row in the input, ``WORLD`` its position, ``GRID`` g, and
    ``VOXEL`` f, or trunc((f + 0.5) * the greatest value) if the type is an integer.
    """

    name: str
    space: Semantic
    dtype: np.dtype

    @property
    def is_id(self) -> bool:
        return self.space == Semantic.POINT_ID

    @property
    def grid_class(self) -> GridClass:
        return GridClass.POINT_INDEX if self.is_id else GridClass.POINT_DATA

    @property
    def blind_class(self) -> BlindClass:
        return BlindClass.INDEX if self.is_id else BlindClass.ATTRIBUTE


ENCODINGS = {
    name: Encoding(name, space, np.dtype(dtype))
    for name, space, dtype in (
        ("id", Semantic.POINT_ID, "<u4"),
        ("world64", Semantic.WORLD, "3<f8"),
        ("world32", Semantic.WORLD, "3<f4"),
        ("grid64", Semantic.GRID, "3<f8"),
        ("grid32", Semantic.GRID, "3<f4"),
        ("voxel32", Semantic.VOXEL, "3<f4"),
        ("voxel16", Semantic.VOXEL, "3<u2"),
        ("voxel8", Semantic.VOXEL, "3u1"),
    )
}


def find_encoding(semantic: int, dtype: np.dtype) -> Encoding | None:
    """The encoding of an array, which other writers name as they like."""
    return next((e for e in ENCODINGS.values() if (e.space, e.dtype) == (semantic, dtype)), None)
