"""From runs to a grid file: partition, count, allocate, fill, and the nodes above the leaves."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from vdbtool.arrays import put_bytes
from vdbtool.builder.contents import Totals
from vdbtool.formats.nvdb.writer import host_pieces, preamble, preamble_size
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import HEADER, LOWER, UPPER, Codec, GridType, node_layout
from vdbtool.grid.plan import BlindPlan, NodeCounts, TreePlan
from vdbtool.grid.transform import Transform
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.out_of_core.executor import Crew
from vdbtool.jobs.out_of_core.fill import BOX, Filler, Places, Tally, count_part, fill_costs
from vdbtool.jobs.out_of_core.keys import count_parents
from vdbtool.jobs.out_of_core.levels import write_level
from vdbtool.jobs.out_of_core.partition import Part, partition
from vdbtool.jobs.out_of_core.recipe import Recipe
from vdbtool.jobs.out_of_core.runs import Run, whole
from vdbtool.jobs.out_of_core.spill import Stored, discarding, reserve
from vdbtool.jobs.progress import Progress
from vdbtool.kernels.cpu.nodes import write_root_table
from vdbtool.output import open_output

_BYTE = np.dtype(np.uint8)

#: Parts are kept small, for the caches and so that all lanes have work. But a part may need a read
#: from every run, and those must not become tiny.
_PART_BYTES, _PART_BYTES_PER_RUN = 64 << 20, 256 << 10
_GPU_PART_BYTES = 256 << 20  # where a GPU joins the points, the Python for each part is the cost
_MOST_PART_BYTES = 1 << 35  # so that a part's points can be numbered in 32 bits


class Layout(Protocol):
    """What ``Contents`` knows."""

    def plan(self, totals: Totals) -> tuple[TreePlan, BlindPlan]: ...

    def header(
        self, tree: TreePlan, blind: BlindPlan, totals: Totals, transform: Transform
    ) -> bytes: ...


class Workshop(NamedTuple):
    """What every stage of a job in parts needs."""

    name: str  #: of the inputs, for messages
    folder: str
    crew: Crew
    progress: Progress
    lap: Callable[[str], None]


class Written(NamedTuple):
    grid_bytes: int
    world_box: np.ndarray


class Union:
    """Runs, in input order, partitioned and counted."""

    def __init__(self, runs: Sequence[Run], recipe: Recipe, shop: Workshop) -> None:
        self._recipe, self._shop = recipe, shop
        self.parts = cut_runs(runs, recipe, shop.crew)
        shop.lap("partition")
        shop.progress.stage(0.05 if recipe.needs_counts else 0.2, len(self.parts))
        self.tallies: list[Tally] = []
        with shop.crew.map(count_part, self.parts) as tallies:
            for tally in tallies:
                self.tallies.append(tally)
                shop.progress.advance(1)
        self.totals = _add_up(self.tallies)
        self.fullest_leaf = max((tally.fullest_leaf for tally in self.tallies), default=0)
        shop.lap("count")

    def write(
        self,
        contents: Layout,
        totals: Totals,
        transform: Transform,
        destination: Destination,
        backgrounds: Sequence[np.ndarray] = (),
    ) -> Written:
        """``backgrounds`` are row 0 of an index grid's channels, if not zero."""
        tree, blind = contents.plan(totals)
        size, shop = blind.grid_size, self._shop
        destination.check_room(size, 0 if destination.in_place else size)
        head = np.zeros(tree.upper, np.uint8)  # all that comes before the nodes
        put_bytes(head, 0, contents.header(tree, blind, totals, transform))

        def fill(grid: Stored, share: float) -> GridBuffer:
            shop.progress.stage(share, size)
            write_root_table(head, tree, self._write_tree(grid, tree, blind), transform)
            rows = [
                (a.offset, b.tobytes()) for a, b in zip(blind.arrays, backgrounds, strict=False)
            ]
            for offset, patch in (0, head.tobytes()), *rows, *blind.patches():
                grid[offset:].write(np.frombuffer(patch, np.uint8))
            shop.progress.advance(size)
            return GridBuffer(grid)

        with open_output(destination.path) as file:
            if destination.in_place:
                start = preamble_size(head[: HEADER.itemsize].view(HEADER)["name"][0])
                file.truncate(start + size)
                grid = fill(Stored(file.name, start, _BYTE, size), 1.0)
                file.write(preamble(grid, Codec.NONE, size))
            else:
                grid = fill(reserve(shop.folder, _BYTE, size), 0.5)
                destination.write(file, grid, host_pieces, shop.progress, shop.folder)
            world_box = grid.header["world_box"]
        shop.lap("write")
        return Written(size, world_box)

    def _write_tree(self, grid: Stored, tree: TreePlan, blind: BlindPlan) -> np.ndarray:
        """Write the nodes and the arrays' rows, and give the upper nodes' boxes."""

        def rows(offset: int, dtype: np.dtype, length: int) -> Stored:
            return Stored(grid.path, grid.offset + offset, dtype, length)

        shop, dtypes = self._shop, node_layout(tree.grid_type)
        uppers, lowers, leaves = (
            rows(getattr(tree, level), getattr(dtypes, level), getattr(tree.counts, level))
            for level in NodeCounts._fields
        )
        upper_boxes, lower_boxes, leaf_boxes = (reserve(shop.folder, BOX, n) for n in tree.counts)
        first = int(tree.grid_type == GridType.INDEX)
        arrays = [rows(a.offset, a.stored, a.length)[first:] for a in blind.arrays]
        self._fill(Places(leaves, leaf_boxes, arrays))
        shop.lap("fill")
        write_level(LOWER, lowers, leaves, leaf_boxes, lower_boxes, shop.progress.advance)
        write_level(UPPER, uppers, lowers, lower_boxes, upper_boxes, shop.progress.advance)
        shop.lap("nodes")
        return upper_boxes.read()

    def _fill(self, places: Places) -> None:
        shop, crew = self._shop, self._shop.crew
        row_bytes = sum(array.dtype.itemsize for array in places.arrays)
        leaf_bytes = places.leaves.dtype.itemsize
        tasks, sizes = [], []
        for part, ((nodes, voxels, points), *_) in zip(self.parts, self.tallies, strict=True):
            rows = points if self._recipe.grid_type == GridType.POINTS else voxels
            tasks.append((part, places))
            sizes.append(nodes.leaf * leaf_bytes + rows * row_bytes)
            places = places.after(nodes.leaf, rows)
        filler = Filler(
            shop.name, self._recipe, crew.device, crew.memory, crew.limit // crew.memory
        )
        # A run goes as soon as it can. That frees the disk, and spares it the pages still cached.
        last_use = {span.run.keys.path: n for n, part in enumerate(self.parts) for span in part}
        with discarding() as discard, crew.map(filler.fill_part, tasks) as done:
            for number, (_, part, size) in enumerate(zip(done, self.parts, sizes, strict=True)):
                for span in part:
                    if last_use[span.run.keys.path] == number:
                        discard(span.run.keys)
                shop.progress.advance(size)


def cut_runs(runs: Sequence[Run], recipe: Recipe, crew: Crew) -> list[Part]:
    spans = [whole(run) for run in runs if len(run.keys)]
    if not spans:
        return []
    on_gpu = recipe.needs_points and (crew.device or "").startswith("cuda")
    wanted = _GPU_PART_BYTES if on_gpu else _PART_BYTES
    most = min(crew.memory, max(wanted, _PART_BYTES_PER_RUN * len(spans)), _MOST_PART_BYTES)
    return [*partition(spans, fill_costs(recipe, spans[0].run), most)]


def _add_up(tallies: list[Tally]) -> Totals:
    """Neighbouring parts may share an upper node and a lower one, but no leaf."""
    counts = np.array([(*t.totals.nodes, t.totals.voxels, t.totals.points) for t in tallies], int)
    upper, lower, leaf, voxels, points = counts.reshape(-1, 5).sum(axis=0).tolist()
    for before, after in pairwise(tallies):
        uppers, lowers = count_parents(np.concatenate([before.ends[1:], after.ends[:1]]))
        upper, lower = upper - (uppers == 1), lower - (lowers == 1)
    return Totals(NodeCounts(upper, lower, leaf), voxels, points)
