"""A build in parts gives the bytes of the build in memory."""

import gzip
import os
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdbtool.builder.channel_specs import REDUCTIONS
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.grid.layout import GridType
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.out_of_core import levels, scan, union
from vdbtool.jobs.progress import WHOLE, Progress

pytestmark = pytest.mark.filterwarnings("ignore:.*not finite")

EVERY_REDUCTION = [f"{how}=heat:{how}" for how in REDUCTIONS]
OTHER_CHANNELS = ["count", "color", "normal", "label", "top=z:max", "position", "intensity:sum"]


@pytest.mark.parametrize(
    "options",
    [
        {"type": "index"},
        {"type": "float"},
        {"type": "float", "channels": ["time:median:float64"]},
        {"channels": ["count:uint16"]},
        {"channels": EVERY_REDUCTION},
        {"channels": OTHER_CHANNELS},
        {"origin": (0.5, -3000.25, 7), "sort": "per-tile", "name": "café"},
        {"encoding": "id"},
        {"encoding": "voxel8"},
    ],
    ids=str,
)
def test_types_and_channels(same_in_parts, survey, device, options):
    report = same_in_parts(survey * 3, 1.0, device=device, **options)
    assert report.runs > 1 and report.parts > 1


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings(same_in_parts, survey, encoding):
    same_in_parts(survey, 0.7, encoding=encoding)


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
@pytest.mark.parametrize("checksum", [False, True])
def test_codecs(same_in_parts, survey, codec, checksum):
    same_in_parts(survey, 1.0, codec=codec, checksum=checksum)


@pytest.mark.parametrize("options", [{}, {"resolution": 40}, {"points_per_voxel": 60}], ids=str)
def test_chosen_voxel_sizes(same_in_parts, survey, write_ply, tmp_path, device, options):
    # More points than the default size samples, a repeated file, and one of unknown length.
    xyz = np.random.default_rng(1).random((16_000, 3), np.float32) * np.float32([40, 40, 2]) + 1
    plain, packed = write_ply(tmp_path / "a.ply", xyz), tmp_path / "b.ply.gz"
    packed.write_bytes(gzip.compress(plain.read_bytes(), 1))
    same_in_parts([plain, survey[0], packed], type="index", device=device, **options)


@pytest.mark.parametrize("options", [[], ["--resolution", 50], ["-s", 1, "--encoding", "id"]])
def test_from_stdin_to_stdout(cli, survey, tmp_path, options):
    piped = survey[0].read_bytes()
    expected = cli("build", survey[0], survey[1], "-o", "-", *options).stdout
    done = cli("build", "-", survey[1], "--memory-limit", "1MB", "-v", *options, stdin=piped)
    assert b"in parts" in done.stderr
    assert done.stdout == expected
    assert not [*tmp_path.iterdir()]


def test_files_of_different_types(same_in_parts, samples):
    with pytest.warns(VdbtoolWarning, match="left out"):
        same_in_parts([samples / "survey.laz", samples / "terrain.ply"], 2.0, limit=8 * 10**6)


@settings(max_examples=25)
@given(
    count=st.integers(1, 150),
    spread=st.sampled_from([0.1, 6, 100, 3000]),
    centre=st.sampled_from([0, -4096, 2**31 - 3001, 3001 - 2**31]),
    options=st.sampled_from([{}, {"type": "index"}, {"channels": ["z:last", "count"]}]),
)
def test_any_cloud(build, write_ply, tmp_path, monkeypatch, count, spread, centre, options):
    monkeypatch.setattr(levels, "_GROUP_BYTES", 300_000)
    xyz = np.random.default_rng(count).uniform(-spread, spread, (count, 3)) + centre
    paths = [write_ply(tmp_path / "a.ply", xyz), write_ply(tmp_path / "b.ply", xyz[::-2] + 0.3)]
    found, report = build(paths, 1.0, limit=200_000, **options)
    assert report.runs and found == build(paths, 1.0, **options)[0]


def test_a_node_whose_children_span_two_reads(same_in_parts, write_ply, tmp_path):
    xyz = np.indices((42, 41, 40), np.float32).reshape(3, -1).T * 8
    report = same_in_parts([write_ply(tmp_path / "a.ply", xyz)], 1.0, type="index", limit=10**7)
    assert report.totals.nodes.leaf > levels._CHILDREN_AT_ONCE


@pytest.mark.filterwarnings("ignore:.*no points")
@pytest.mark.parametrize("options", [{}, {"type": "float"}, {"channels": ["z"]}], ids=str)
def test_no_finite_points(same_in_parts, write_ply, tmp_path, device, options):
    path = write_ply(tmp_path / "a.ply", np.full((30_000, 3), np.nan, np.float32))
    assert same_in_parts([path], device=device, **options).totals.voxels == 0


@pytest.fixture
def one_leaf(write_ply, tmp_path):
    xyz = np.random.default_rng(2).uniform(0, 7, (70_000, 3)).astype(np.float32)
    return [write_ply(tmp_path / "leaf.ply", xyz)]


def test_a_crowded_leaf_is_reduced_in_groups(same_in_parts, one_leaf, device):
    channels = ["x:mean", "y:median", "z:first", "count"]
    report = same_in_parts(one_leaf, 1.0, channels=channels, device=device, limit=2 * 10**6)
    assert report.totals.nodes == (1, 1, 1)


def test_a_leaf_that_overflows_only_once_runs_are_joined(same_in_parts, build, one_leaf):
    with pytest.warns(VdbtoolWarning, match="70,000 points.*index grid of counts"):
        assert same_in_parts(one_leaf, 1.0).grid_type == GridType.INDEX
    with pytest.raises(VdbtoolError, match=r"leaf\.ply: one leaf .* has 70,000 points"):
        build(one_leaf, 1.0, type="points", limit=10**6)


def test_one_voxel_has_no_limit_but_for_reductions(same_in_parts, build, one_leaf):
    same_in_parts(one_leaf, 100.0, channels=["count"])
    with pytest.raises(VdbtoolError, match=r"one voxel has 70,000 points.* a limit of \d"):
        build(one_leaf, 100.0, channels=["z"], limit=10**6)


def test_a_value_that_does_not_fit(build, one_leaf):
    with pytest.raises(VdbtoolError, match=r"leaf\.ply: channel 'count': 70000 does not fit"):
        build(one_leaf, 100.0, channels=["count:uint16"], limit=10**6)


@pytest.mark.parametrize("packed", [False, True])
def test_too_many_ids(build, survey, tmp_path, monkeypatch, packed):
    (tmp_path / "0.ply.gz").write_bytes(gzip.compress(survey[0].read_bytes(), 1))
    paths = [tmp_path / "0.ply.gz" if packed else survey[0], *survey[1:]]
    monkeypatch.setattr(scan, "MAX_IDS", 12_000)
    assert build(paths, 1.0, encoding="id", limit=10**6)[1].runs
    monkeypatch.setattr(scan, "MAX_IDS", 11_999)
    with pytest.raises(VdbtoolError, match="id encoding numbers at most 11,999"):
        build(paths, 1.0, encoding="id", limit=10**6)


@pytest.mark.parametrize("stage", ["read", "tree"])
def test_running_out_of_memory_leads_to_parts(build, survey, backend, monkeypatch, stage):
    expected = build(survey, 1.0)[0]
    owner, name = (Inputs, "batches") if stage == "read" else (backend.tree, "Voxelizer")
    original = getattr(owner, name)

    def scarce(*args):
        if (args[-1] if stage == "read" else len(args[0])) > 5000:
            raise MemoryError
        return original(*args)

    monkeypatch.setattr(owner, name, scarce)
    found, report = build(survey, 1.0, device=backend.name)
    assert report.runs > 1 and found == expected


@pytest.mark.gpu
def test_running_out_of_device_memory_for_real(build, write_ply, tmp_path):
    import cupy

    if os.environ.get("VDBTOOL_TEST_NO_POOL"):
        pytest.skip("needs CuPy's memory pool, whose limit it lowers")
    xyz = np.random.default_rng(3).uniform(0, 2000, (6000, 3)).astype(np.float32)
    paths, pool = [write_ply(tmp_path / "a.ply", xyz)], cupy.get_default_memory_pool()
    expected = build(paths, 1.0)[0]
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + len(expected) * 3 // 4)
    try:
        found, report = build(paths, 1.0, device="cuda")
    finally:
        pool.set_limit(size=0)
    assert report.runs and found == expected


@pytest.mark.parametrize("limit", [None, 10**6])
@pytest.mark.parametrize("options", [{"voxel_size": 1.0}, {"codec": "zip"}], ids=str)
def test_progress_covers_the_whole_job(build, survey, limit, options):
    steps = []
    build(survey, limit=limit, progress=Progress(steps.append), **options)
    assert sum(steps) == pytest.approx(WHOLE)
    assert min(steps) > 0 and max(steps) < 0.6 * WHOLE


def test_small_files_share_a_run(same_in_parts, write_ply, tmp_path):
    xyz = np.random.default_rng(6).uniform(0, 40, (200, 100, 3))
    paths = [write_ply(tmp_path / f"{n}.ply", part) for n, part in enumerate(xyz)]
    assert same_in_parts(paths, 1.0, encoding="id").runs < 20


def test_runs_go_while_the_grid_is_written(build, write_ply, tmp_path, monkeypatch):
    xyz = np.random.default_rng(7).uniform(0, 40, (8, 4000, 3))
    paths = [write_ply(tmp_path / f"{n}.ply", part + 128 * n) for n, part in enumerate(xyz)]
    at_once = nullcontext(lambda array: os.unlink(array.path))  # so that no thread's pace counts
    monkeypatch.setattr(union, "discarding", lambda: at_once)
    left = []
    count = Progress(lambda _: left.append(len([*tmp_path.glob("*.spill/*")])))
    build(paths, 1.0, limit=10**6, progress=count)
    assert len(set(left[left.index(max(left)) :])) > 5


def test_runs_are_gone_before_the_nodes_are_written(build, survey, tmp_path, monkeypatch):
    write_level, files = union.write_level, []

    def count_files(*args):
        files.append(len([*tmp_path.glob(".vdbtool-*.spill/*")]))
        write_level(*args)

    monkeypatch.setattr(union, "write_level", count_files)
    assert build(survey, 1.0, limit=10**6)[1].runs > 3
    assert files == [3, 3]  # each level's boxes
