"""A build of a cloud that does not fit in memory, or that a cluster shares."""

import os
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain

from vdbtool.builder.build import count_instead
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.contents import Contents, Totals
from vdbtool.builder.inputs import Inputs
from vdbtool.builder.limits import LeafOverflowError, check_leaf_points
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError, VdbtoolWarning, naming, warn
from vdbtool.grid.layout import GridType
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.kernels.device import Backend, select
from vdbtool.survey.crew import Crew, Threads, map_in_threads
from vdbtool.survey.destination import Destination
from vdbtool.survey.intake import Intake
from vdbtool.survey.memory import LEAST_LIMIT, Memory, point_bytes
from vdbtool.survey.recipe import Recipe
from vdbtool.survey.scan import Scanned, Scanner, check_ids, number_rows
from vdbtool.survey.sizing import choose_voxel_size
from vdbtool.survey.spill import spill_folder
from vdbtool.survey.terms import Report, Resources
from vdbtool.survey.union import Union, Workshop
from vdbtool.text import byte_size

_MOST_LANES = 4  # batches in work while the next is read: enough to hide their writes
_MOST_POINTS = 1 << 25  # in a batch; more would save little, and overlap less
_LEAST_FOR_NODES = 2 << 20  # with less, a batch in a few tiles would crumble into single points


def build_in_parts(
    intake: Intake,
    options: BuildOptions,
    destination: Destination,
    resources: Resources,
    memory: Memory,
    lap: Callable[[str], None],
) -> Report:
    """If memory runs out even so, because others have taken it, start again with less."""
    limit, inputs = memory.for_parts(), intake.inputs
    while True:
        with (
            suppress(MemoryError),
            spill_folder(destination.spill_parent) as folder,
            _hire(resources, intake.backend, limit, folder) as crew,
        ):
            shop = Workshop(inputs.name, folder, crew, intake.progress, lap)
            return _Build(intake, options, destination, shop, resources.on_cluster).run()
        if not inputs.rereadable or limit == LEAST_LIMIT or resources.on_cluster:
            raise TooLargeError(
                f"{inputs.name}: memory ran out below the limit of {byte_size(limit)}; "
                "free some, or give a lower --memory-limit"
            )
        intake.forget()
        limit = max(limit // 4, LEAST_LIMIT)


def _hire(
    resources: Resources, backend: Backend, limit: int, folder: str
) -> AbstractContextManager[Crew]:
    if not resources.on_cluster:
        return nullcontext(Threads(backend, limit))
    from vdbtool.survey.cluster import cluster

    return cluster(resources, backend, limit, folder)


class _Build:
    def __init__(
        self,
        intake: Intake,
        options: BuildOptions,
        destination: Destination,
        shop: Workshop,
        on_cluster: bool,
    ) -> None:
        self._intake, self._options, self._destination = intake, options, destination
        self._shop, self._on_cluster = shop, on_cluster
        self._lanes = 1 if on_cluster else min(shop.crew.lanes, _MOST_LANES)
        share = shop.crew.memory if on_cluster else shop.crew.limit // (self._lanes + 1)
        self._node_memory = max(share // 3, _LEAST_FOR_NODES)
        each = point_bytes(intake.row_bytes, options, intake.backend)
        self._batch = min((share - share // 3) // each + 1, _MOST_POINTS)

    def run(self) -> Report:
        intake, shop = self._intake, self._shop
        self._check_early(self._contents(self._options))
        size = choose_voxel_size(intake, self._options, shop, self._batch, self._scanner)
        if self._options.voxel_size is None:
            shop.lap("size")
        options = replace(self._options, voxel_size=size, resolution=None, points_per_voxel=None)
        scanner = self._scanner(options)
        scanned = [*number_rows(self._scan(scanner), scanner.recipe, shop.name)]
        shop.lap("scan")

        contents, runs = scanner.contents, [part.run for part in scanned]
        union = Union(runs, scanner.recipe, shop)
        if contents.grid_type == GridType.POINTS:
            try:
                check_leaf_points(max((tally.fullest_leaf for tally in union.tallies), default=0))
            except LeafOverflowError as overflow:
                with naming(shop.name):
                    contents = self._contents(count_instead(options, overflow))
                union = Union(runs, Recipe.of(contents), shop)

        dropped = sum(part.dropped for part in scanned)
        totals = union.totals._replace(points=sum(part.rows for part in scanned) - dropped)
        transform = Transform.uniform(size, options.origin)
        grid_bytes, box = union.write(contents, totals, transform, self._destination)
        sort = next((part.sort for part in scanned if part.sort), None)
        effort = shop.crew.workers, len(runs), len(union.parts)
        return Report(contents.grid_type, totals, dropped, size, box, grid_bytes, sort, *effort)

    def _contents(self, options: BuildOptions) -> Contents:
        inputs = self._intake.inputs
        attributes = {k: v for k, v in inputs.attributes.items() if k in self._intake.wanted}
        with naming(inputs.name):
            return Contents(options, inputs.position_dtype, attributes, inputs.crs)

    def _scanner(self, options: BuildOptions) -> Scanner:
        room = self._node_memory, self._destination.free_bytes()
        return Scanner(options, self._contents(options), self._shop.folder, *room)

    def _check_early(self, contents: Contents) -> None:
        """What the headers alone show to be impossible."""
        count = self._intake.count or 0
        check_ids(count, Recipe.of(contents), self._shop.name)
        if contents.grid_type == GridType.POINTS:
            size = contents.plan(Totals(NodeCounts(0), 0, count))[1].grid_size
            self._destination.check_room(size, size, "the points")

    def _scan(self, scanner: Scanner) -> Iterator[Scanned]:
        share = 0.45 if scanner.recipe.needs_points else 0.8
        if self._on_cluster and self._intake.inputs.rereadable:  # no worker can read our pipe
            return self._scan_on_workers(scanner, share)
        return self._scan_here(scanner, self._intake.batches(self._batch, share))

    def _scan_here(self, scanner: Scanner, batches: Iterator[PointCloud]) -> Iterator[Scanned]:
        def scan(cloud: PointCloud) -> list[Scanned]:
            with naming(self._shop.name):
                return scanner.scan(cloud, self._intake.backend)

        with map_in_threads(scan, batches, self._lanes) as results:
            yield from chain.from_iterable(results)

    def _scan_on_workers(self, scanner: Scanner, share: float) -> Iterator[Scanned]:
        inputs, shop = self._intake.inputs, self._shop
        task = _FileScan(scanner, self._intake.wanted, self._batch, shop.crew.device)
        shop.progress.stage(share, self._intake.file_bytes)
        with shop.crew.map(task, map(inputs.only, range(len(inputs.paths)))) as results:
            for path, (scanned, cautions) in zip(inputs.paths, results, strict=True):
                for caution in cautions:
                    warn(caution)
                shop.progress.advance(os.path.getsize(path))
                yield from scanned


@dataclass(frozen=True)
class _FileScan:
    """A worker's task: one file's runs, and the warnings that its reader gave."""

    scanner: Scanner
    wanted: Collection[str]
    batch: int
    device: str | None

    def __call__(self, file: Inputs) -> tuple[list[Scanned], list[str]]:
        backend, scanned = select(self.device), []
        with backend.active(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", VdbtoolWarning)
            for cloud in file.batches(self.wanted, backend, self.batch):
                with naming(file.paths[0]):
                    scanned += self.scanner.scan(cloud, backend)
        return scanned, [str(w.message) for w in caught if w.category is VdbtoolWarning]
