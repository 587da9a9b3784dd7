"""A build of a cloud that does not fit in memory, or that a cluster shares."""

from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace

from vdbtool.builder.build import count_instead
from vdbtool.builder.contents import Contents, Totals, contents_of
from vdbtool.builder.limits import LeafOverflowError, check_leaf_points
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError, naming
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.jobs.chunks import ChunkReader
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.out_of_core.executor import Executor, Job, ThreadExecutor
from vdbtool.jobs.out_of_core.rescan import finish_scan
from vdbtool.jobs.out_of_core.scan import Scanner, check_ids, number_rows
from vdbtool.jobs.out_of_core.scheduling import ScanScheduler
from vdbtool.jobs.out_of_core.sizing import choose_voxel_size
from vdbtool.jobs.out_of_core.spill import spill_folder
from vdbtool.jobs.out_of_core.union import RunUnion
from vdbtool.jobs.report import BuildReport
from vdbtool.jobs.resources import LEAST_LIMIT, MemoryLimits, Resources
from vdbtool.kernels.backend import Backend
from vdbtool.progress import Lap
from vdbtool.wording import byte_size


def build_in_parts(
    reader: ChunkReader,
    options: BuildOptions,
    destination: Destination,
    resources: Resources,
    memory: MemoryLimits,
    lap: Lap,
) -> BuildReport:
    """Build through temporary files. If others take the memory even so, start again with less."""
    limit, inputs = memory.for_parts(), reader.inputs
    while True:
        with (
            suppress(MemoryError),
            spill_folder(destination.spill_parent) as folder,
            _start_executor(resources, reader.backend, limit, folder) as executor,
        ):
            job = Job(inputs.name, folder, executor, reader.progress, lap)
            return _Build(reader, options, destination, job).run()
        if not inputs.rereadable or limit == LEAST_LIMIT or resources.on_cluster:
            cause = f"{inputs.name}: memory ran out below the limit of {byte_size(limit)}"
            raise TooLargeError(cause, "free some, or give a lower --memory-limit")
        reader.forget()
        limit = max(limit // 4, LEAST_LIMIT)


def _start_executor(
    resources: Resources, backend: Backend, limit: int, folder: str
) -> AbstractContextManager[Executor]:
    if not resources.on_cluster:
        return nullcontext(ThreadExecutor(backend, limit))
    from vdbtool.jobs.out_of_core.cluster import cluster

    return cluster(resources, backend, limit, folder)


class _Build:
    def __init__(
        self, reader: ChunkReader, options: BuildOptions, destination: Destination, job: Job
    ) -> None:
        self._reader, self._options, self._destination = reader, options, destination
        self._job, self._scheduler = job, ScanScheduler(reader, options, job)

    def run(self) -> BuildReport:
        reader, job = self._reader, self._job
        self._check_early(self._contents(self._options))
        size = choose_voxel_size(reader, self._options, job, self._scheduler.batch, self._scanner)
        if self._options.voxel_size is None:
            job.lap("size")
        options = replace(self._options, voxel_size=size, resolution=None, points_per_voxel=None)
        scanner = self._scanner(options)
        with closing(self._scheduler.scan(scanner)) as arriving:
            scanned = [*number_rows(arriving, scanner.contents, job.name)]
        finished = finish_scan(scanned, scanner, job, reader.backend)
        reader.inputs.check_unchanged()
        job.lap("scan")

        runs = [part.run for part in finished]
        union = RunUnion(runs, scanner.contents, job)
        try:
            check_leaf_points(union.fullest_leaf if scanner.contents.encoding else 0)
        except LeafOverflowError as overflow:
            with naming(job.name):
                counts_only = count_instead(options, overflow)
            union = RunUnion(runs, self._contents(counts_only), job)
        dropped = sum(part.dropped for part in scanned)
        report = union.write(self._destination, sum(part.rows for part in scanned) - dropped)
        sort = next((part.sort for part in finished if part.sort), None)
        return report._replace(dropped=dropped, sort=sort)

    def _contents(self, options: BuildOptions) -> Contents:
        inputs = self._reader.inputs
        attributes = {k: v for k, v in inputs.attributes.items() if k in self._reader.wanted}
        with naming(inputs.name):
            contents = contents_of(
                options, inputs.position_dtype, attributes, inputs.crs, inputs.las
            )
        return contents.placed(Transform.aligned(options.voxel_size or 1.0, options.origin))

    def _scanner(self, options: BuildOptions) -> Scanner:
        room = self._scheduler.node_memory, self._destination.free_bytes()
        return Scanner(options, self._contents(options), self._job.folder, *room)

    def _check_early(self, contents: Contents) -> None:
        """What the headers alone show to be impossible."""
        count = self._reader.count or 0
        check_ids(count, contents, self._job.name)
        if contents.encoding and not contents.thin:
            size = contents.plan(Totals(NodeCounts(0), 0, count)).size
            self._destination.check_room(size, size, "the points")
