"""Cuts, and places beyond 32 bits."""

import numpy as np
import pytest

from vdbtool.grid.layout import INT32_MAX, INT32_MIN, GridType, node_layout
from vdbtool.jobs.out_of_core.executor import Threads
from vdbtool.jobs.out_of_core.fill import BOX, Filler, Places
from vdbtool.jobs.out_of_core.keys import leaf_keys, leaf_origins
from vdbtool.jobs.out_of_core.partition import Costs, partition
from vdbtool.jobs.out_of_core.recipe import Recipe
from vdbtool.jobs.out_of_core.runs import whole, write_run
from vdbtool.jobs.out_of_core.spill import reserve
from vdbtool.jobs.out_of_core.union import Union, Workshop
from vdbtool.jobs.progress import Progress
from vdbtool.kernels.device import CPU


def run_of(folder, x, counts, columns=()):
    """One voxel at each of these x, which are multiples of 8."""
    ijk = np.zeros((len(x), 3), np.int32)
    ijk[:, 0] = x
    masks = np.zeros((len(x), 8), np.uint64)
    masks[:, 0] = 1
    return write_run(str(folder), CPU, leaf_keys(ijk), masks, np.uint32(counts), columns)


def test_keys_sort_as_nanovdb_orders_leaves():
    rng = np.random.default_rng(0)
    centres = rng.choice([INT32_MIN + 5000, 0, INT32_MAX - 5000], (3000, 3))
    origins = np.unique(
        (centres + rng.integers(-5000, 5000, (3000, 3))).astype(np.int32) & ~7, axis=0
    )
    levels = np.hstack([origins >> 12, origins >> 7, origins >> 3])
    keys = np.sort(leaf_keys(origins + 7))
    assert np.array_equal(leaf_origins(keys), origins[np.lexsort(levels.T[::-1])])


@pytest.mark.parametrize("heavy", [0, 150, 299])
def test_only_a_single_leaf_is_over_the_limit(tmp_path, heavy):
    counts = np.ones(300, int)
    counts[heavy] = 10_000
    spans = [whole(run_of(tmp_path, 8 * np.arange(300), counts)) for _ in range(5)]
    parts = [*partition(spans, Costs(1, 0, 1), 200)]
    keys = [np.unique(np.concatenate([span.read_keys() for span in part])) for part in parts]
    assert np.array_equal(np.concatenate(keys), spans[0].read_keys())
    costs = [sum(map(Costs(1, 0, 1).of, part)) for part in parts]
    assert [cost for cost in costs if cost > 200] == [5 * 10_001]
    assert sum(costs) == 5 * (300 + counts.sum()) and len(parts) < 30


def test_totals_beyond_32_bits(tmp_path):
    runs = [run_of(tmp_path, [-8, 8 * n], [2**32 - 1, 5]) for n in range(3)]
    shop = Workshop("runs", str(tmp_path), Threads(CPU, 10**6), Progress(), lambda _: None)
    union = Union(runs, Recipe(GridType.INDEX), shop)
    assert union.totals == ((2, 2, 4), 4, 3 * (2**32 + 4))
    assert max(tally.fullest_leaf for tally in union.tallies) == 3 * (2**32 - 1)


@pytest.mark.parametrize("grid_type", [GridType.POINTS, GridType.INDEX])
def test_rows_beyond_32_bits(tmp_path, grid_type):
    folder, before = str(tmp_path), 2**32 + 3
    runs = [run_of(folder, [0, 8], [2, 1], [np.uint8([1, 2, 3]) + 10 * n]) for n in range(2)]
    rows = reserve(folder, np.dtype(np.uint8), before + 6)  # a sparse file
    leaves = reserve(folder, node_layout(grid_type).leaf, 2)
    arrays = [rows] if grid_type == GridType.POINTS else []
    places = Places(leaves, reserve(folder, BOX, 2), arrays).after(0, before)
    Filler("runs", Recipe(grid_type), "cpu", 10**6, 1).fill_part(([*map(whole, runs)], places))
    if grid_type == GridType.POINTS:
        assert leaves.read()["first"].tolist() == [before, before + 4]
        assert rows[before:].read().tolist() == [1, 2, 11, 12, 3, 13]
    else:
        assert leaves.read()["first"].tolist() == [before + 1, before + 2]
