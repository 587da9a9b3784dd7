"""What a job may use, and what it reports."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vdbtool.builder.contents import Totals
from vdbtool.builder.ordering import SortChoice
from vdbtool.errors import UsageError
from vdbtool.grid.layout import GridType


@dataclass(frozen=True)
class Resources:
    memory_limit: int | None = None  #: None: what is free
    workers: int | None = None  #: to start on this machine
    scheduler: str | None = None  #: the address of a running Dask scheduler
    device: str | None = None  #: as it was asked for, since a scheduler's workers choose their own

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise UsageError("give only one of --workers and --scheduler")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"--workers must be at least 1, not {self.workers}")

    @property
    def on_cluster(self) -> bool:
        return self.workers is not None or self.scheduler is not None


class Report(NamedTuple):
    grid_type: GridType
    totals: Totals
    dropped: int
    voxel_size: float
    world_box: np.ndarray
    grid_bytes: int
    sort: SortChoice | None
    workers: int = 1
    runs: int = 0  #: spilled; none in a build in memory
    parts: int = 0

    @property
    def points(self) -> int | None:
        """None after a merge of grids from a writer that does not note their number."""
        return None if self.totals.voxels and not self.totals.points else self.totals.points
