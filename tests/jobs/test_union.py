"""Cuts, and places beyond 32 bits."""

import numpy as np
import pytest

from vdbtool.builder.contents import contents_of
from vdbtool.builder.options import BuildOptions
from vdbtool.grid.layout import INT32_MAX, INT32_MIN, LEAF, GridType
from vdbtool.grid.order import order_keys
from vdbtool.jobs.out_of_core.executor import Job, ThreadExecutor
from vdbtool.jobs.out_of_core.fill import Filler, PartOutput
from vdbtool.jobs.out_of_core.levels import new_level
from vdbtool.jobs.out_of_core.partition import Costs, partition
from vdbtool.jobs.out_of_core.runs import whole, write_run
from vdbtool.jobs.out_of_core.spill import reserve
from vdbtool.jobs.out_of_core.union import RunUnion
from vdbtool.kernels.device import CPU
from vdbtool.progress import Progress


def contents(kind):
    return contents_of(BuildOptions(type=kind), np.dtype("f4"), {}, None)


def run_of(folder, x, counts, columns=()):
    """One voxel at each of these x, which are multiples of 8."""
    ijk = np.zeros((len(x), 3), np.int32)
    ijk[:, 0] = x
    masks = np.zeros((len(x), 8), np.uint64)
    masks[:, 0] = 1
    return write_run(str(folder), CPU.leaves.unite(ijk, masks), np.uint32(counts), columns)


def test_keys_sort_as_nanovdb_orders_leaves():
    rng = np.random.default_rng(0)
    centres = rng.choice([INT32_MIN + 5000, 0, INT32_MAX - 5000], (3000, 3))
    origins = np.unique(
        (centres + rng.integers(-5000, 5000, (3000, 3))).astype(np.int32) & ~7, axis=0
    )
    levels = np.hstack([origins >> 12, origins >> 7, origins >> 3])
    assert np.array_equal(order_keys(origins + 7)[0].argsort(), np.lexsort(levels.T[::-1]))


@pytest.mark.parametrize("heavy", [0, 150, 299])
def test_only_a_single_leaf_is_over_the_limit(tmp_path, heavy):
    counts = np.ones(300, int)
    counts[heavy] = 10_000
    spans = [whole(run_of(tmp_path, 8 * np.arange(300), counts)) for _ in range(5)]
    parts = [*partition(spans, Costs(1, 0, 1), 200)]
    keys = [
        np.unique(np.concatenate([span.run.origins[span.leaves].read()[:, 0] for span in part]))
        for part in parts
    ]
    assert np.array_equal(np.concatenate(keys), spans[0].run.origins.read()[:, 0])
    costs = [sum(map(Costs(1, 0, 1).of, part)) for part in parts]
    assert [cost for cost in costs if cost > 200] == [5 * 10_001]
    assert sum(costs) == 5 * (300 + counts.sum()) and len(parts) < 30


def test_totals_beyond_32_bits(tmp_path):
    runs = [run_of(tmp_path, [-8, 8 * n], [2**32 - 1, 5]) for n in range(3)]
    job = Job("runs", str(tmp_path), ThreadExecutor(CPU, 10**6), Progress(), lambda _: None)
    union = RunUnion(runs, contents("index"), job)
    assert [counts.totals for counts in union.counts] == [((2, 2, 4), 4, 3 * (2**32 + 4), 0)]
    assert union.fullest_leaf == 3 * (2**32 - 1)


@pytest.mark.parametrize("grid_type", [GridType.POINTS, GridType.INDEX])
def test_rows_beyond_32_bits(tmp_path, grid_type):
    folder, before = str(tmp_path), 2**32 + 3
    runs = [run_of(folder, [0, 8], [2, 1], [np.uint8([1, 2, 3]) + 10 * n]) for n in range(2)]
    rows = reserve(folder, np.dtype(np.uint8), before + 6)  # a sparse file
    wanted = contents(grid_type.name.lower())
    level = new_level(reserve(folder, np.dtype("u1"), 4096), wanted.info, folder, LEAF, 0, 2)
    leaves, arrays = level.nodes, [rows[before:]] if grid_type == GridType.POINTS else []
    task = [*map(whole, runs)], PartOutput(level, arrays, before)
    Filler("runs", wanted, "cpu", 10**6, 10**6).fill_part(task)
    if grid_type == GridType.POINTS:
        assert leaves.read()["first"].tolist() == [before, before + 4]
        assert rows[before:].read().tolist() == [1, 2, 11, 12, 3, 13]
    else:
        assert leaves.read()["first"].tolist() == [before + 1, before + 2]
