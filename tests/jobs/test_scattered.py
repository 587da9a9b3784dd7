"""Points in random order give the same bytes, from runs that hold few more leaves than the grid."""

import tracemalloc

import numpy as np
import pytest

from tests.jobs.test_describe import describe
from vdbtool.builder.contents import contents_of
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.voxels import Voxels
from vdbtool.errors import VdbtoolError
from vdbtool.grid.transform import INDEX_SPACE
from vdbtool.jobs.out_of_core.executor import Job, ThreadExecutor
from vdbtool.jobs.out_of_core.scan import Scanner
from vdbtool.jobs.out_of_core.sizing import scan_positions
from vdbtool.jobs.out_of_core.spill import spill_file
from vdbtool.kernels.device import CPU
from vdbtool.progress import Progress, ignore

pytestmark = pytest.mark.filterwarnings("ignore:.*not finite")


@pytest.fixture(scope="module")
def terrain(write_ply, tmp_path_factory):
    """A shuffled file between two ordered ones. All share voxels, and one has a crowded node."""
    folder, random = tmp_path_factory.mktemp("terrain"), np.random.default_rng(5)
    places = np.append(random.random((9000, 2)) * 600 - 300, random.random((9000, 2)) * 60, axis=0)
    paths = []
    for number, count in enumerate((4000, 90_000, 4000)):
        xy = places[random.integers(len(places), size=count)].round()
        xy = xy if number == 1 else xy[np.lexsort(xy.T)]
        xyz = np.column_stack([xy, np.sin(xy[:, 0] / 50) * 9]) + random.choice([0, 0.5], (count, 3))
        xyz[::999, number] = np.nan if number else np.inf
        xyz[5::999, 0] = -np.inf
        paths.append(write_ply(folder / f"{number}.ply", xyz, heat=random.normal(size=count)))
    return paths


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": "id"},
        {"encoding": "id", "thin": "nearest"},
        {"type": "index"},
        {"channels": ["heat:sum", "last=heat:last"]},
    ],
    ids=str,
)
def test_the_same_bytes(same_in_parts, terrain, device, options):
    same_in_parts(terrain, 1.0, device=device, limit=4 * 10**6, **options)


def test_runs_do_not_each_hold_most_of_the_leaves(tmp_path):
    xyz = np.random.default_rng(0).random((400_000, 3), "f4") * (1000, 1000, 0)
    options, folder = BuildOptions(1.0, type="index"), str(tmp_path)
    scanner = Scanner(options, contents_of(options, xyz.dtype, {}, None), folder, 2 << 20, 2**62)
    job = Job("a", folder, ThreadExecutor(CPU, 10**7), Progress(), ignore)
    with spill_file(folder) as add:
        batches = [*map(add, np.split(xyz, 20))]
    runs = scan_positions(batches, scanner, job, CPU)
    leaves = Voxels(xyz, INDEX_SPACE, CPU).totals.nodes.leaf
    assert len(runs) > 4 and sum(len(run.masks) for run in runs) == leaves


def test_a_point_out_of_range_is_refused_and_not_dropped(build, write_ply, tmp_path, device):
    xyz = np.random.default_rng(0).random((60_000, 3)) * (1000, 1000, 0)
    xyz[777, 1] = 1e308
    with pytest.raises(VdbtoolError, match=r"y = 1e\+308 .* 32-bit"):
        build([write_ply(tmp_path / "a.ply", xyz)], 0.5, limit=4 * 10**6, device=device)


def test_stats_of_a_large_cloud_holds_few_of_its_points(build, write_ply, tmp_path):
    xyz = np.random.default_rng(0).random((8_000_000, 3), "f4") * np.float32([900, 900, 0.01])
    xyz[::1000] = np.nan
    path = write_ply(tmp_path / "a.ply", xyz)
    tracemalloc.start()
    found = describe(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    _, report = build([path], type="index")
    suggested = found["suggested"]
    assert (found["points"], suggested["voxel_size"]) == (report.totals.points, report.voxel_size)
    assert (suggested["active_voxels"], suggested["bytes"]["index"]) == (
        report.totals.voxels,
        report.grid_bytes,
    )
    assert peak < 150e6
