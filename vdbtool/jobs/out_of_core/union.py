"""From runs to a grid file: partition, count, allocate, fill, and the nodes above the leaves."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from vdbtool.builder.contents import Contents, Totals
from vdbtool.formats.nvdb.writer import preamble, preamble_size
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import LEAF, LOWER, UPPER, Codec
from vdbtool.grid.plan import GridPlan, NodeCounts
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.out_of_core.executor import Executor, Job
from vdbtool.jobs.out_of_core.fill import Filler, PartCounts, PartOutput, count_part, fill_costs
from vdbtool.jobs.out_of_core.levels import StoredLevel, new_level, write_level
from vdbtool.jobs.out_of_core.partition import Part, partition
from vdbtool.jobs.out_of_core.runs import Run, whole
from vdbtool.jobs.out_of_core.spill import Stored, discarding, reserve
from vdbtool.jobs.report import BuildReport
from vdbtool.kernels.device import CPU
from vdbtool.output import open_output

_BYTE = np.dtype(np.uint8)

#: Parts are kept small, for the caches and so that all threads have work. But a part may need a
#: read from every run, and those must not become tiny.
_PART_BYTES, _PART_BYTES_PER_RUN = 64 << 20, 256 << 10
_GPU_PART_BYTES = 256 << 20  # where a GPU joins the points, the Python for each part is the cost
_MOST_PART_BYTES = 1 << 35  # so that a part's points can be numbered in 32 bits


class RunUnion:
    """The union of runs that are in input order, cut into parts and counted."""

    def __init__(self, runs: Sequence[Run], contents: Contents, job: Job) -> None:
        self._contents, self._job, self._runs = contents, job, len(runs)
        self.parts = cut_runs(runs, contents, job.executor)
        job.lap("partition")
        job.progress.stage(0.05 if contents.needs_counts else 0.2, len(self.parts))
        self.counts: list[PartCounts] = []
        with job.executor.map(count_part, self.parts) as counted:
            for counts in counted:
                self.counts.append(counts.thinned() if contents.thin else counts)
                job.progress.advance(1)
        self.fullest_leaf = max((counts.fullest_leaf for counts in self.counts), default=0)
        job.lap("count")

    def totals(self, points: int) -> Totals:
        """``points`` are the input's, of which a thinned grid keeps one for each voxel."""
        totals = Totals(*_add_up(self.counts), points)
        return totals.with_one_point_a_voxel() if self._contents.thin else totals

    def write(
        self, destination: Destination, points: int, backgrounds: Sequence[np.ndarray] = ()
    ) -> BuildReport:
        """``backgrounds`` are row 0 of an index grid's channels, if not zero."""
        totals, job = self.totals(points), self._job
        plan = self._contents.plan(totals)
        destination.check_room(plan.size, 0 if destination.in_place else plan.size)
        with open_output(destination.path) as file:
            if destination.in_place:
                start = preamble_size(plan.info.name)
                file.truncate(start + plan.size)
                grid = self._write(Stored(file.name, start, _BYTE, plan.size), plan, backgrounds, 1)
                file.write(preamble(grid, Codec.NONE, plan.size))
            else:
                grid = self._write(reserve(job.folder, _BYTE, plan.size), plan, backgrounds, 0.5)
                destination.write(file, grid, job.progress, job.folder)
            report = BuildReport.of(grid, totals)
        job.lap("write")
        return report._replace(workers=job.executor.workers, runs=self._runs, parts=len(self.parts))

    def _write(
        self, grid: Stored, plan: GridPlan, backgrounds: Sequence[np.ndarray], share: float
    ) -> GridBuffer:
        """What ``pack`` does in memory, with the same writer of nodes."""
        job, info = self._job, plan.info
        job.progress.stage(share, plan.size)
        starts = plan.upper, plan.lower, plan.leaf
        levels = zip((UPPER, LOWER, LEAF), starts, plan.counts, strict=True)
        uppers, lowers, leaves = (new_level(grid, info, job.folder, *level) for level in levels)
        arrays = [grid[array.offset :].view(array.stored, array.length) for array in plan.arrays]
        for array, background in zip(arrays, backgrounds, strict=False):
            array.write(background)
        self._fill(leaves, arrays if self._contents.encoding else [array[1:] for array in arrays])
        job.lap("fill")
        write_level(info, lowers, leaves, job.progress.advance)
        write_level(info, uppers, lowers, job.progress.advance)
        head = np.zeros(plan.upper, np.uint8)
        CPU.nodes.write_root(head, info, plan.head(), uppers.read_extents(), None)
        job.lap("nodes")
        for offset, patch in (0, head.tobytes()), *plan.patches():
            grid[offset:].write(np.frombuffer(patch, np.uint8))
        job.progress.advance(plan.size)
        return GridBuffer(grid)  # type: ignore[arg-type]  # its bytes are read as they are sliced

    def _fill(self, leaves: StoredLevel, arrays: list[Stored]) -> None:
        job, executor = self._job, self._job.executor
        tasks, sizes, leaf, row = [], [], 0, 0
        for part, ((nodes, voxels, points, _), *_) in zip(self.parts, self.counts, strict=True):
            rows = points if self._contents.encoding else voxels
            own = leaves.part(slice(leaf, leaf + nodes.leaf)), [a[row : row + rows] for a in arrays]
            tasks.append((part, PartOutput(*own, first_row=row)))
            sizes.append(sum(stored.nbytes for stored in (own[0].nodes, *own[1])))
            leaf, row = leaf + nodes.leaf, row + rows
        filler = Filler(job.name, self._contents, executor.device, executor.memory, executor.limit)
        # A run goes as soon as it can. That frees the disk, and spares it the pages still cached.
        last_use = {span.run.masks.path: n for n, part in enumerate(self.parts) for span in part}
        with discarding() as discard, executor.map(filler.fill_part, tasks) as done:
            for number, (_, part, size) in enumerate(zip(done, self.parts, sizes, strict=True)):
                for span in part:
                    if last_use[span.run.masks.path] == number:
                        discard(span.run.masks)
                job.progress.advance(size)


def cut_runs(runs: Sequence[Run], contents: Contents, executor: Executor) -> list[Part]:
    spans = [whole(run) for run in runs if len(run.masks)]
    if not spans:
        return []
    on_gpu = contents.needs_order and (executor.device or "").startswith("cuda")
    wanted = _GPU_PART_BYTES if on_gpu else _PART_BYTES
    most = min(executor.memory, max(wanted, _PART_BYTES_PER_RUN * len(spans)), _MOST_PART_BYTES)
    return [*partition(spans, fill_costs(contents, spans[0].run), most)]


def _add_up(parts: list[PartCounts]) -> tuple[NodeCounts, int]:
    """The nodes and the voxels. Neighbouring parts may share an upper and a lower node."""
    counts = np.array([(*part.totals.nodes, part.totals.voxels) for part in parts], int)
    upper, lower, leaf, voxels = counts.reshape(-1, 4).sum(axis=0).tolist()
    for before, after in pairwise(parts):
        uppers, lowers = CPU.leaves.parents(np.stack([before.ends[1], after.ends[0]]))
        upper, lower = upper - (len(uppers) == 1), lower - (len(lowers) == 1)
    return NodeCounts(upper, lower, leaf), voxels
