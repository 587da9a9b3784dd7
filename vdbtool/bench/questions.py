"""Time ``Grid.voxels()`` and ``Grid.stats()`` of a grid with a count, where the grid is."""

from collections.abc import Iterator

import numpy as np

import vdbtool
from vdbtool.arrays import Array
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.kernels.backend import Backend


def measure_questions(name: str, xyz: Array, voxel_size: float, backend: Backend) -> Iterator[Row]:
    """Voxels are checked by looking each one up, and statistics against the CPU's."""
    grid = vdbtool.build(xyz, voxel_size, channels=["count"], device=backend.name)
    numbers = backend.xp.arange(1, grid.active_voxels + 1, dtype=np.uint64)
    expect("voxels in order", bool((grid.probe(grid.voxels()).value == numbers).all()), True)
    expect("statistics", grid.stats(), grid.to("cpu").stats())
    for case, work in (("voxels", grid.voxels), ("stats", grid.stats)):
        yield {
            "workload": name,
            "case": case,
            "voxels": len(numbers),
            "ms": median_ms(work, backend),
        }
