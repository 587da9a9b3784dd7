"""What a build or a merge says of its work."""

from typing import NamedTuple, Self

import numpy as np

from vdbtool.builder.contents import Totals
from vdbtool.builder.ordering import SortChoice
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import VoxelSize, simplest


class BuildReport(NamedTuple):
    grid_type: GridType
    totals: Totals
    voxel_size: VoxelSize
    grid_bytes: int
    world_box: np.ndarray
    dropped: int = 0
    sort: SortChoice | None = None
    workers: int = 1
    runs: int = 0  #: spilled; none in a build in memory
    parts: int = 0
    filtered: int = 0  #: points that were left out on request
    unusable: int = 0  #: points of a surface that were left out for their radius or normal
    cut: int = 0  #: points of a map that were beyond its greatest range

    @classmethod
    def of(cls, grid: GridBuffer, totals: Totals) -> Self:
        size, box = simplest(tuple(grid.transform.voxel_size)), grid.header["world_box"]
        return cls(grid.grid_type, totals, size, len(grid.data), box)
