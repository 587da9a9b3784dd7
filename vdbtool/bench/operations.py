"""Time each grid-to-grid operation on a workload's index grid, bare and with a float32 channel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import vdbtool
from vdbtool.arrays import Array
from vdbtool.bench import workloads
from vdbtool.bench.timing import Row, expect, median_ms
from vdbtool.errors import check_choice
from vdbtool.kernels.backend import Backend
from vdbtool.ops.neighborhoods import offsets_of


class Known(NamedTuple):
    """NanoVDB 32.9.2's result, and its time on ``workloads.RECORDED_CARD`` if that was measured."""

    leaves: int
    voxels: int
    ms: float | None = None


KNOWN = {
    "dragon-4t": {
        "dilate 6": Known(1_761, 190_272),
        "dilate 26": Known(1_887, 284_945),
        "coarsen": Known(352, 22_466),
        "refine": Known(6_018, 548_376),
        "union": Known(1_844, 130_500),
        "filter": Known(1_462, 34_202),
    },
    "surface-100m": {
        "dilate 6": Known(188_796, 21_335_340, 0.87),
        "dilate 26": Known(206_602, 30_696_710, 1.47),
        "coarsen": Known(41_272, 2_491_728, 0.56),
        "refine": Known(647_267, 72_462_808, 1.33),
        "union": Known(201_594, 17_031_019, 1.05),
        "filter": Known(158_391, 4_527_887, 0.61),
    },
    "corridor-50m": {
        "dilate 6": Known(2_792_520, 175_847_249, 11.1),
        "dilate 26": Known(2_879_057, 319_675_928, 51.1),
        "coarsen": Known(737_070, 22_447_764, 1.38),
        "refine": Known(7_045_587, 318_343_584, 10.8),
        "union": Known(2_955_604, 79_582_809, 13.7),
        "filter": Known(1_868_243, 20_019_316, 2.79),
    },
}

_Operation = Callable[[vdbtool.Grid, vdbtool.Grid], vdbtool.Grid]


def measure_operations(name: str, dragon_dir: str | None, backend: Backend) -> Iterator[Row]:
    """The union is with the same points three voxels along each axis. The filter keeps even i."""
    check_choice("workload", name, KNOWN)
    xyz, size = workloads.make(name, dragon_dir, backend.xp)
    clouds = xyz, xyz + np.float32(3 * size)
    bare = [vdbtool.build(cloud, size, type="index", device=backend.name) for cloud in clouds]
    del xyz, clouds
    filled = [grid.with_channel("v", _mark(grid.voxels())) for grid in bare]
    is_even = bare[0].voxels()[:, 0] % 2 == 0
    operations: dict[str, _Operation] = {
        "dilate 6": lambda grid, _: grid.dilate(neighbors=6),
        "dilate 26": lambda grid, _: grid.dilate(),
        "erode 6": lambda grid, _: grid.erode(neighbors=6),
        "coarsen": lambda grid, _: grid.coarsen(),
        "refine": lambda grid, _: grid.refine(),
        "union": lambda grid, other: grid.combine(other, "union"),
        "filter": lambda grid, _: grid.filter(is_even),
        "label": lambda grid, _: grid.label(),
    }
    for case, operation in operations.items():
        result, known = operation(*bare), KNOWN[name].get(case)
        _check_voxels(case, known, bare[0], result, backend)
        _check_channel(case, bare[0], result, operation(*filled))
        voxels = result.active_voxels
        del result
        times = [median_ms(partial(operation, *grids), backend) for grids in (bare, filled)]
        is_recorded = backend.describe()["name"] == workloads.RECORDED_CARD
        row = dict(workload=name, case=case, voxels=voxels, ms=times[0], channel_ms=times[1])
        yield row | {"nanovdb_ms": known.ms if known and is_recorded else None}


def _mark(ijk: Array) -> Array:
    """A value that is never 0, and that the eight voxels of a coarse one share."""
    i, j, k = (ijk >> 1).T
    return (1 + (i + 31 * j + 7 * k & 1023)).astype(np.float32)


def _check_voxels(
    case: str, known: Known | None, grid: vdbtool.Grid, result: vdbtool.Grid, backend: Backend
) -> None:
    """Against NanoVDB's counts, or where it has none, by looking up each voxel's neighbours."""
    if known:
        found = result.stats()["nodes"]["leaf"], result.active_voxels
        return expect(f"leaves and voxels of {case}", found, known[:2])
    ijk = grid.voxels()
    offsets = offsets_of(3)[:13] if case == "label" else offsets_of(1)
    neighbors = (grid.index(ijk + backend.asarray(offset)) for offset in offsets)
    if case != "label":
        is_inner = sum(rows >= 0 for rows in neighbors) == len(offsets)
        return expect("eroded voxels", bool((result.voxels() == ijk[is_inner]).all()), True)
    component = result.channels["component"]
    parted = sum(int(((rows >= 0) & (component[rows] != component)).sum()) for rows in neighbors)
    expect("neighbours in two components", parted, 0)
    sizes = backend.xp.bincount(component.astype(np.int64))[component]
    expect("sizes", bool((result.channels["component_size"] == sizes).all()), True)


def _check_channel(case: str, grid: vdbtool.Grid, bare: vdbtool.Grid, filled: vdbtool.Grid) -> None:
    expect("voxels with a channel", filled.active_voxels, bare.active_voxels)
    ijk = filled.voxels()
    sources = ijk * 2 if case == "coarsen" else ijk >> 1 if case == "refine" else ijk
    wanted = _mark(sources) * (grid.index(ijk) >= 0 if "dilate" in case else 1)
    expect(f"the channel after {case}", bool((filled.channels["v"] == wanted).all()), True)
