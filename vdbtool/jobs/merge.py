"""The union of grids. Each becomes runs, as a batch of points does, and the rest is a build's."""

import os
from collections.abc import Iterator, Sequence

from vdbtool.builder.limits import check_leaf_points
from vdbtool.builder.voxels import Stopwatch
from vdbtool.errors import UsageError, naming
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import GridType
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.memory import Memory
from vdbtool.jobs.merge_rules import MergedContents
from vdbtool.jobs.out_of_core.executor import Threads
from vdbtool.jobs.out_of_core.grid_runs import GridRuns
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.jobs.out_of_core.scan import check_ids
from vdbtool.jobs.out_of_core.spill import spill_folder
from vdbtool.jobs.out_of_core.union import Union, Workshop
from vdbtool.jobs.progress import Progress
from vdbtool.jobs.report import Report
from vdbtool.kernels.device import CPU

_BATCH_BYTES = 64 << 20


def merge_files(
    paths: Sequence[str],
    destination: Destination,
    *,
    grid: str | None = None,
    name: str | None = None,
    memory_limit: int | None = None,
    progress: Progress | None = None,
) -> tuple[Report, dict[str, float]]:
    """``grid`` picks one of each file's grids. Also gives the seconds that each stage took."""
    if not paths or list(paths).count("-") > 1:
        raise UsageError("give at least one grid, and - at most once")
    clock, crew = Stopwatch(CPU), Threads(CPU, Memory(CPU, memory_limit).for_parts())
    opened = _Grids(paths, grid)
    contents = MergedContents(
        next((g for g in opened if g.counts.leaf), None) or next(iter(opened)), name
    )
    for each in opened:
        contents.add(each)
    with spill_folder(destination.spill_parent) as folder:
        shop = Workshop(contents.source, folder, crew, progress or Progress(), clock.lap)
        runs = _scan(opened, contents, shop)
        union = Union(runs, contents.recipe, shop)
        if any(tally.shared for tally in union.tallies):
            contents.check_combining()
        if contents.grid_type == GridType.POINTS:
            with naming(shop.name):
                check_leaf_points(union.fullest_leaf)
        totals = union.totals._replace(points=contents.points or 0)
        transform, backgrounds = contents.transform, contents.backgrounds
        size, box = union.write(contents, totals, transform, destination, backgrounds)
    voxel_size, effort = float(transform.voxel_size[0]), (1, len(runs), len(union.parts))
    return Report(
        contents.grid_type, totals, 0, voxel_size, box, size, None, *effort
    ), clock.seconds


class _Grids:
    """The inputs, open one at a time, since a compressed one is held whole while it is."""

    def __init__(self, paths: Sequence[str], name: str | None) -> None:
        self._paths, self._name = paths, name
        self._piped = {p: read_grid(p, name) for p in paths if p == "-" or not os.path.isfile(p)}

    def __iter__(self) -> Iterator[GridBuffer]:
        return (self._piped.get(path) or read_grid(path, self._name) for path in self._paths)


def _scan(grids: _Grids, contents: MergedContents, shop: Workshop) -> list[Run]:
    runs: list[Run] = []
    ids = 0
    shop.progress.stage(0.45, contents.leaves)
    for grid in grids:
        reader = GridRuns(grid, contents, shop.folder)
        for run in reader.runs(min(shop.crew.memory, _BATCH_BYTES)):
            runs.append(run._replace(first_id=ids))
            shop.progress.advance(len(run.keys))
        ids += reader.ids
        check_ids(ids, contents.recipe, shop.name)
    shop.lap("scan")
    return runs
