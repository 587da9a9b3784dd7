"""A build in parts gives the bytes of the build in memory."""

import gzip
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import stand_in
from vdbtool.builder.contents import contents_of
from vdbtool.builder.options import BuildOptions
from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.grid.encodings import ENCODINGS
from vdbtool.grid.layout import GridType
from vdbtool.jobs.out_of_core import levels, scan
from vdbtool.jobs.out_of_core.runs import Run
from vdbtool.ops.reductions import REDUCTIONS
from vdbtool.progress import WHOLE, Progress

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
        {"channels": ["heat,time,normal", "p=heat,z:p99.5", "s=color,label:sum", "d=color,z:std"]},
        {"thin": "first", "encoding": "id"},
        {"thin": "nearest", "encoding": "voxel8"},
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
def test_any_cloud(build, write_ply, tmp_path, count, spread, centre, options):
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


def test_too_many_ids_are_refused_from_the_header(build, tmp_path):
    fields = "".join(f"property float {axis}\n" for axis in "xyz")
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {2**32 + 1}\n{fields}end_header\n"
    )
    (tmp_path / "sparse.ply").write_text(header)
    os.truncate(tmp_path / "sparse.ply", len(header) + 12 * (2**32 + 1))
    with pytest.raises(VdbtoolError, match="id encoding numbers at most 4,294,967,296"):
        build([tmp_path / "sparse.ply"], 1.0, encoding="id", limit=10**6)


def test_too_many_ids_are_refused_as_they_come():
    contents = contents_of(BuildOptions(encoding="id"), np.dtype("f4"), {}, None)
    batches = [scan.Scanned(Run(*[None] * 5), rows, 0, None) for rows in (2**31, 2**31, 1)]
    numbered = scan.number_rows(batches[:2], contents, "pipe")
    assert [batch.run.first_id for batch in numbered] == [0, 2**31]
    with pytest.raises(VdbtoolError, match="at least 4,294,967,297"):
        list(scan.number_rows(batches, contents, "pipe"))


@pytest.mark.parametrize(("stage", "name"), [("transfer", "read_records"), ("tree", "Voxelizer")])
def test_running_out_of_memory_leads_to_parts(build, survey, backend, stage, name):
    original, calls = getattr(getattr(backend, stage), name), []

    def scarce(*args):
        calls.append(args)
        if len(calls) == 1:
            raise MemoryError
        return original(*args)

    found, report = build(survey, 1.0, backend=stand_in(backend, stage, **{name: scarce}))
    assert report.runs and found == build(survey, 1.0)[0]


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


def test_the_disk_is_freed_before_the_build_ends(build, survey, tmp_path):
    def temporary_bytes():
        with suppress(FileNotFoundError):
            return sum(path.stat().st_size for path in tmp_path.glob("*.spill/*"))

    held = []
    build(
        survey, 1.0, limit=10**6, progress=Progress(lambda _: held.append(temporary_bytes() or 0))
    )
    assert held[-1] < max(held) / 10
