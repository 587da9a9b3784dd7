"""Per-tile against segmented against auto, as the number of tiles grows."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import product

from vdbtool.bench.timing import Row, median_ms
from vdbtool.bench.workloads import tiled
from vdbtool.builder.options import SORTS
from vdbtool.builder.ordering import choose_sort, sort_by_voxel
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.grid.transform import Transform
from vdbtool.kernels.backend import Backend

POINTS = (100_000, 10_000_000)
TILES = (1, 2, 4, 8, 32, 128, 512, 2000, 6000)


def measure_sorts(backend: Backend, points: Iterable[int], tiles: Iterable[int]) -> Iterator[Row]:
    """Times the sort alone: the stages before and after it are the same for every strategy."""
    for n, skewed, count in product(points, (False, True), tiles):
        if not 1 <= count <= n:
            raise UsageError(f"{n:,} points cannot fill {count:,} tiles")
        xyz = tiled(n, count, skewed, backend.xp)
        voxels = Voxels(xyz, Transform.aligned(1.0), backend)
        chosen = {sort: choose_sort(voxels.totals.nodes.upper, sort).strategy for sort in SORTS}
        ms = {sort: _time(voxels, strategy) for sort, strategy in chosen.items()}
        yield {
            "points": n,
            "spread": "skewed" if skewed else "even",
            "tiles": voxels.totals.nodes.upper,
            "ms": ms,
            "auto": chosen["auto"],
            "auto_over_best": ms["auto"] / min(ms["per-tile"], ms["segmented"]),
            "hardware": backend.describe()["name"],
        }


def _time(voxels: Voxels, strategy: str) -> float:
    numbers, per_tile = voxels.numbers, strategy == "per-tile" and voxels.totals.nodes.upper > 1
    sort = partial(sort_by_voxel, numbers, None, voxels.leaves, per_tile, voxels.backend)
    keys, order = sort()
    rising = (keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (order[1:] > order[:-1]))
    if not (rising.all() and (numbers[order] == keys).all()):
        raise VdbtoolError(f"the {strategy} sort is wrong, so it was not timed")
    return median_ms(sort, voxels.backend, 0.1)
