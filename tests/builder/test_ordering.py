import numpy as np
import pytest

from tests.helpers import assert_same_bytes, build, scattered, stand_in
from vdbtool.bench.workloads import tiled
from vdbtool.builder.build import build_grid
from vdbtool.builder.cloud import PointCloud
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.ordering import SEGMENTED_FROM


def sorts_run(backend, tiles, **options):
    """The strategy reported, and the number of device-wide sorts that really ran."""
    calls = []

    def counted(sort):
        return lambda *arguments: calls.append(1) or sort(*arguments)

    sorts = {name: counted(getattr(backend.sort, name)) for name in ("sort_pairs", "sort_rows")}
    counting = stand_in(backend, "sort", **sorts)
    cloud = PointCloud(backend.asarray(tiled(200, tiles, False, np)))
    choice = build_grid(cloud, BuildOptions(1.0, **options), counting).sort
    return choice and choice.strategy, len(calls)


def test_auto_flips_at_its_own_threshold(backend):
    assert sorts_run(backend, SEGMENTED_FROM - 1)[0] == "per-tile"
    assert sorts_run(backend, SEGMENTED_FROM) == ("segmented", 1)


def test_auto_flips_at_a_given_threshold(backend):
    assert sorts_run(backend, 4, sort_threshold=5) == ("per-tile", 1 + 4)
    assert sorts_run(backend, 5, sort_threshold=5) == ("segmented", 1)


@pytest.mark.parametrize("grid_type", ["index", "float"])
def test_trees_and_counts_need_no_sort(backend, grid_type):
    assert sorts_run(backend, 3, type=grid_type) == (None, 0)


def test_both_strategies_give_the_same_bytes(device):
    xyz = scattered(5000)
    xyz[::100] = np.nan
    assert_same_bytes(*(build(xyz, 0.5, sort=s, device=device) for s in ("per-tile", "segmented")))
