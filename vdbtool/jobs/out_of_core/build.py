"""A build of a cloud that does not fit in memory, or that a cluster shares."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace

from vdbtool.builder.build import count_instead
from vdbtool.builder.contents import Contents, Totals
from vdbtool.builder.limits import LeafOverflowError, check_leaf_points
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import TooLargeError, naming
from vdbtool.grid.layout import GridType
from vdbtool.grid.plan import NodeCounts
from vdbtool.grid.transform import Transform
from vdbtool.jobs.chunks import Intake
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.memory import LEAST_LIMIT, Memory
from vdbtool.jobs.out_of_core.executor import Crew, Threads
from vdbtool.jobs.out_of_core.recipe import Recipe
from vdbtool.jobs.out_of_core.scan import Scanner, check_ids, number_rows
from vdbtool.jobs.out_of_core.scheduling import Feed
from vdbtool.jobs.out_of_core.sizing import choose_voxel_size
from vdbtool.jobs.out_of_core.spill import spill_folder
from vdbtool.jobs.out_of_core.union import Union, Workshop
from vdbtool.jobs.report import Report, Resources
from vdbtool.kernels.device import Backend
from vdbtool.wording import byte_size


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
            return _Build(intake, options, destination, shop).run()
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
    from vdbtool.jobs.out_of_core.cluster import cluster

    return cluster(resources, backend, limit, folder)


class _Build:
    def __init__(
        self, intake: Intake, options: BuildOptions, destination: Destination, shop: Workshop
    ) -> None:
        self._intake, self._options, self._destination = intake, options, destination
        self._shop, self._feed = shop, Feed(intake, options, shop)

    def run(self) -> Report:
        intake, shop = self._intake, self._shop
        self._check_early(self._contents(self._options))
        size = choose_voxel_size(intake, self._options, shop, self._feed.batch, self._scanner)
        if self._options.voxel_size is None:
            shop.lap("size")
        options = replace(self._options, voxel_size=size, resolution=None, points_per_voxel=None)
        scanner = self._scanner(options)
        with closing(self._feed.scan(scanner)) as arriving:
            scanned = [*number_rows(arriving, scanner.recipe, shop.name)]
        shop.lap("scan")

        contents, runs = scanner.contents, [part.run for part in scanned]
        union = Union(runs, scanner.recipe, shop)
        if contents.grid_type == GridType.POINTS:
            try:
                check_leaf_points(union.fullest_leaf)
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
        room = self._feed.node_memory, self._destination.free_bytes()
        return Scanner(options, self._contents(options), self._shop.folder, *room)

    def _check_early(self, contents: Contents) -> None:
        """What the headers alone show to be impossible."""
        count = self._intake.count or 0
        check_ids(count, Recipe.of(contents), self._shop.name)
        if contents.grid_type == GridType.POINTS:
            size = contents.plan(Totals(NodeCounts(0), 0, count))[1].grid_size
            self._destination.check_room(size, size, "the points")
