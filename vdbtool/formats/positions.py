"""A batch of positions or rays to ask about, and where each came from."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.formats.clouds import names

if TYPE_CHECKING:
    from vdbtool.formats.clouds.fields import Chunk

_VOXEL = (*names.VOXEL, ("ijk0", "ijk1", "ijk2"))  # an NPZ holds them as one array
RAY_COLUMNS = ("x", "y", "z", "dx", "dy", "dz")
WHAT_A_RAY_IS = f"a ray is an origin and a direction, as {','.join(RAY_COLUMNS)}"


class Positions(NamedTuple):
    rows: np.ndarray  #: (n, 3), or for rays (n, 6)
    place: str | None = None  #: such as "stdin: line"
    number: Callable[[int], int] = int  #: a row's number in that place


def voxel_columns(attributes: DTypes, world: bool) -> tuple[str, ...]:
    """A point file's ``i j k``, if it has them and its ``x y z`` are not asked for by ``world``."""
    return () if world else names.find(_VOXEL, attributes)


def coordinates_of(chunk: "Chunk", voxel: tuple[str, ...]) -> np.ndarray:
    """What to look up for some points: those ``voxel_columns``, or else their positions."""
    return np.stack([chunk.attributes[name] for name in voxel], axis=1) if voxel else chunk.xyz
