"""Time ``Grid.voxels()`` and ``Grid.stats()`` of a grid with a count, where the grid is."""

from collections.abc import Iterator

import numpy as np

import vdbtool
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.bench.workloads import make
from vdbtool.kernels.backend import Backend


def measure_questions(name: str, dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    """Voxels are checked by looking each one up, and statistics against the CPU's."""
    grid = vdbtool.build(
        *make(name, dragon_dir, backend.xp), channels=["count"], device=backend.name
    )
    numbers = backend.xp.arange(1, grid.active_voxels + 1, dtype=np.uint64)
    expect("voxels in order", bool((grid.probe(grid.voxels()).value == numbers).all()), True)
    expect("statistics", grid.stats(), grid.to("cpu").stats())
    for case, work in (("voxels", grid.voxels), ("stats", grid.stats)):
        yield dict(workload=name, case=case, voxels=len(numbers), ms=median_ms(work, backend))
