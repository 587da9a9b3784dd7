"""The union of grids. Each becomes runs, as a batch of points does, and the rest is a build's."""

import os
from collections.abc import Iterator, Sequence

from vdbtool.builder.limits import check_leaf_points
from vdbtool.errors import UsageError, naming
from vdbtool.formats.nvdb.reader import GridFile, open_grids
from vdbtool.formats.versions import FileVersion
from vdbtool.grid.buffer import GridBuffer
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.merge_rules import MergeRules
from vdbtool.jobs.out_of_core.executor import Job, ThreadExecutor
from vdbtool.jobs.out_of_core.grid_runs import GridRuns
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.jobs.out_of_core.scan import check_ids
from vdbtool.jobs.out_of_core.spill import spill_folder
from vdbtool.jobs.out_of_core.union import RunUnion
from vdbtool.jobs.report import BuildReport
from vdbtool.jobs.resources import MemoryLimits
from vdbtool.kernels.device import CPU
from vdbtool.progress import Progress, Stopwatch
from vdbtool.query.validate import BYTES_PER_LEAF, validate, validate_in_passing

_BATCH_BYTES = 64 << 20


def merge_files(
    paths: Sequence[str],
    destination: Destination,
    *,
    grid: str | None = None,
    name: str | None = None,
    memory_limit: int | None = None,
    progress: Progress | None = None,
) -> tuple[BuildReport, dict[str, float]]:
    """Merge the grids named ``grid``, or each file's only one. Also gives each stage's seconds."""
    if not paths or list(paths).count("-") > 1:
        raise UsageError("give at least one grid, and - at most once")
    clock = Stopwatch(CPU.synchronize)
    executor = ThreadExecutor(CPU, MemoryLimits(CPU, memory_limit).for_parts())
    versions = [*map(FileVersion, paths)]
    piped = {p: open_grids(p) for p in paths if p == "-" or not os.path.isfile(p)}

    def opened() -> Iterator[tuple[GridFile, GridBuffer]]:
        """One at a time, since a compressed grid is held whole while it is open."""
        files = (piped.get(path) or open_grids(path) for path in paths)
        return ((file, file.one(grid)) for file in files)

    model = next((each for _, each in opened() if each.counts.leaf), None) or next(opened())[1]
    rules = MergeRules(model, name)
    for file, each in opened():
        rules.add(each)
        if len(each.data) + BYTES_PER_LEAF * each.counts.leaf <= executor.limit:
            validate(each)
        else:  # its leaves are still checked, as they are read
            validate_in_passing(each, file.drop_pages)
        file.drop_pages()
    clock.lap("check")
    with spill_folder(destination.spill_parent) as folder:
        job = Job(rules.source, folder, executor, progress or Progress(), clock.lap)
        runs = _scan(opened(), rules, job)
        for version in versions:
            version.check()
        union = RunUnion(runs, rules.contents, job)
        if any(counts.shared for counts in union.counts):
            rules.check_combining()
        with naming(job.name):
            check_leaf_points(union.fullest_leaf if rules.contents.encoding else 0)
        return union.write(destination, rules.points or 0, rules.backgrounds), clock.seconds


def _scan(grids: Iterator[tuple[GridFile, GridBuffer]], rules: MergeRules, job: Job) -> list[Run]:
    runs, ids = [], 0
    job.progress.stage(0.45, rules.leaves)
    for file, grid in grids:
        reader = GridRuns(grid, rules, job.folder)
        for run in reader.runs(min(job.executor.memory, _BATCH_BYTES)):
            runs.append(run._replace(first_id=ids))
            job.progress.advance(len(run.masks))
            file.drop_pages()  # or the whole grid would count against --memory-limit
        ids += reader.ids
        check_ids(ids, rules.contents, job.name)
    job.lap("scan")
    return runs
