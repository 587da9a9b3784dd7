"""What a mesh format's writer is given."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class MeshData(NamedTuple):
    """A mesh on the host, with at least one triangle."""

    source: str  #: what messages call it
    name: str
    vertices: np.ndarray  #: (n, 3) float32, or float64 for a format that has doubles
    triangles: np.ndarray  #: (m, 3) int32, anticlockwise from outside
    normals: np.ndarray  #: (n, 3) float32
    colors: np.ndarray | None  #: (n, 3) or (n, 4) uint8, sRGB
    channels: Mapping[str, np.ndarray]
