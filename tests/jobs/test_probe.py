"""``probe -o``: the cloud again, with its answers."""

import gzip
import json
import tracemalloc

import laspy
import numpy as np
import pyarrow.csv
import pyproj
import pytest
from plyfile import PlyData

from tests.grids import build, cloud, own, probe, save, with_channels
from tests.helpers import write_ply, xyz_columns
from vdbtool import threads
from vdbtool.formats import spool
from vdbtool.query import probe as probing

FORMATS = ["ply", "csv", "npz", "las", "laz"]


@pytest.fixture
def answer(cli_here, monkeypatch):
    """Runs ``probe`` on ``grid.nvdb`` in small batches."""
    monkeypatch.setattr(probing, "_BATCH", 32 * 250)
    monkeypatch.setattr(spool, "_IN_MEMORY", 1000)
    save(own("index"), "grid.nvdb")

    def call(source, *options):
        return cli_here("probe", "grid.nvdb", "--from", source, *options)

    return call


def columns_of(path):
    """By an outside reader, with a vector's components under the names that PLY gives them."""
    if path.endswith("ply"):
        rows = PlyData.read(path)["vertex"].data
        return {name: rows[name] for name in rows.dtype.names}
    if path.endswith("csv"):
        table = pyarrow.csv.read_csv(path)
        return {name: table[name].to_numpy() for name in table.column_names}
    if path.endswith("npz"):
        with np.load(path) as archive:
            found = dict(archive)
        for name, parts in (("xyz", "xyz"), ("ijk", "ijk"), ("color", ("red", "green", "blue"))):
            found |= dict(zip(parts, found.pop(name).T, strict=True))
        return found
    las = laspy.read(path)
    return {name: np.array(las[name]) for name in [*"xyz", *las.point_format.dimension_names]}


@pytest.mark.parametrize("format", FORMATS)
def test_every_row_keeps_its_place_and_columns(answer, device, format, tmp_path):
    xyz = np.round(cloud()[0] + [1, 0, 0], 2)
    xyz[[0, 300]], xyz[599] = np.nan, [1, np.inf, 1]
    mine = {"number": np.arange(600, dtype="u2"), "count": np.full(600, -0.5, "f4")}
    write_ply("in.ply", xyz_columns(xyz) | mine)
    done = answer("in.ply", "--world", "-o", f"out.{format}", "--device", device)
    assert done.returncode == 0 and "'count' is written as 'count_2'" in done.stderr.decode()

    written, finite = columns_of(f"out.{format}"), np.isfinite(xyz).all(axis=1)
    found = probe(own("index"), xyz[finite], world=True)
    assert 0 < found.active.sum() < finite.sum()
    assert all(np.array_equal(written[name], rows) for name, rows in mine.items())
    wanted = {"active": found.active, "value": found.value, "count_2": found.channels["count"]}
    is_las = format in ("las", "laz")
    wanted["green"] = found.channels["color"][:, 1].astype(int) * (257 if is_las else 1)
    for name, rows in wanted.items():
        assert np.array_equal(written[name][finite], rows) and not written[name][~finite].any()
    assert np.array_equal(written["j"][finite], found.ijk[:, 1])
    assert np.array_equal(written["level"][finite], found.level)
    positions = np.stack([written[axis] for axis in "xyz"], axis=1)
    if is_las:
        assert np.array_equal(written["withheld"], ~finite) and "3 points" in done.stderr.decode()
        np.testing.assert_allclose(positions[finite], xyz[finite], 0, 1e-9)
    else:
        np.testing.assert_array_equal(positions, xyz)
    if device != "cpu":
        answer("in.ply", "--world", "-o", f"cpu.{format}")
        assert len({path.read_bytes() for path in tmp_path.glob(f"[oc]*.{format}")}) == 1


@pytest.mark.parametrize(("point_format", "brightest"), [(3, 255), (8, 65_535)])
def test_las_keeps_its_lattice_system_and_fields(answer, point_format, brightest):
    random, header = np.random.default_rng(0), laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.array([0.01, 0.02, 0.005]), np.array([3.0, -7, 1])
    header.add_crs(pyproj.CRS("EPSG:32632"))
    header.add_extra_dim(laspy.ExtraBytesParams("width", "i2", scales=[0.1], offsets=[0]))
    for name in ("nx", "ny", "nz"):
        header.add_extra_dim(laspy.ExtraBytesParams(name, "f4", no_data=[-9]))
    las = laspy.LasData(header)
    las.x, las.y, las.z = cloud()[0].T
    las.gps_time, las.width = random.random(600), random.integers(0, 99, 600) / 10
    for name in ("classification", "return_number", "user_data", "intensity", "red", "blue"):
        las[name] = random.integers(0, brightest if name in ("red", "blue") else 7, 600)
    las.write("in.laz")
    assert answer("in.laz", "--world", "-o", "out.laz").returncode == 0

    out = laspy.read("out.laz")
    assert (out.point_format.id, out.header.parse_crs().to_epsg()) == (point_format, 32632)
    assert np.array_equal([out.header.scales, out.header.offsets], [header.scales, header.offsets])
    for name in las.point_format.dimension_names:
        assert np.array_equal(out[name], np.array(las[name])), name
    found = probe(own("index"), las.xyz, world=True).channels
    assert np.array_equal(out["intensity_2"], found["intensity"])
    assert np.array_equal(out["color_2_1"], found["color"][:, 1])


def test_linear_samples_and_positions_out_of_reach(answer, device):
    xyz = np.vstack([cloud()[0], [1e30, 0, 0]])
    np.save("in.npy", xyz)
    options = "--world", "--sample", "linear", "--device", device, "--json"
    done = answer("in.npy", "-o", "out.npz", *options)
    written, found = np.load("out.npz"), probe(own("index"), xyz[:-1], world=True, sample="linear")
    assert np.array_equal(written["color"], [*found.channels["color"], [0, 0, 0]])
    assert written["active"].dtype == bool and written["active"].tolist() == [True] * 600 + [False]
    assert (
        done.returncode,
        json.loads(done.stdout)["lookups"],
        json.loads(done.stdout)["active"],
    ) == (0, 601, 600)


@pytest.mark.parametrize("format", ["csv", "npz", "las"])
def test_an_export_is_probed_by_its_voxels_unless_world_is_asked_for(answer, cli_here, format):
    save(build(cloud()[0], 0.25, type="index", origin=(0.1, 0, 0)), "grid.nvdb")
    assert cli_here("export", "grid.nvdb", "-o", f"in.{format}").returncode == 0
    for options in ([], ["--world"]):
        rows = [
            json.loads(line)
            for line in answer(f"in.{format}", "--json", *options).stdout.splitlines()
        ]
        assert [row["value"] for row in rows] == list(range(1, len(rows) + 1)) and len(rows) > 500
    assert answer(f"in.{format}", "-o", "out.csv").stderr.decode() == ""
    written = columns_of("out.csv")
    assert list(written)[-7:] == [*"ijk", "index", "active", "level", "value"]
    assert written["value"].tolist() == [row["value"] for row in rows]


def test_text_of_unknown_length_and_late_fractions(answer, tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "_BATCH", 1 << 21)
    text = b"x,y,z,label\n" + b"0,8,8,1\n" * 300_000 + b"0,8,8,70000.5\n"
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(text, 1))
    assert answer("in.csv.gz", "--channel", "count", "-o", "out.ply").returncode == 0
    assert columns_of("out.ply")["label"].tolist() == [1] * 300_000 + [70000.5]


def test_pipes(cli, tmp_path):
    save(own("fog"), tmp_path / "fog.nvdb")
    done = cli(
        "probe", "fog.nvdb", "--from", "-", "-o", "-", stdin=b"x y z t\n60 60 60 7\nnan 0 0 8\n"
    )
    assert done.stdout.decode().splitlines() == [
        "x,y,z,t,i,j,k,active,level,value",
        "60,60,60,7,60,60,60,1,1,1",
        "nan,0,0,8,-2147483648,-2147483648,-2147483648,0,4,3",
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_cloud_gives_an_empty_file(answer, format):
    write_ply("in.ply", xyz_columns(np.empty((0, 3))))
    assert answer("in.ply", "-o", f"out.{format}").returncode == 0
    assert columns_of(f"out.{format}")["active"].shape == (0,)


def test_memory_does_not_grow_with_the_cloud(answer, monkeypatch):
    monkeypatch.setattr(probing, "_BATCH", 32 * 4000)
    monkeypatch.setattr(threads, "_MOST_THREADS", 1)
    write_ply("in.ply", xyz_columns(np.tile(cloud()[0], (400, 1))))
    tracemalloc.start()
    try:
        assert answer("in.ply", "--world", "-o", "out.ply").returncode == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < PlyData.read("out.ply")["vertex"].data.nbytes / 2


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["-o", "out.ply"], 1, "in.npy: point 501: 0.5,0,0 is not a whole voxel; give --world"),
        (["-o", "out.ply", "--summary"], 1, "point 501"),
        (["-o", "in.npy", "--format", "npz"], 2, "the output is also an input"),
        (["-o", "grid.nvdb", "--format", "ply"], 2, "the output is also an input"),
        (["-o", "out.vdb"], 2, "cannot write answers as 'vdb'"),
        (["-o", "out.ply", "--points"], 2, "for printed answers"),
        (["-o", "out.ply", "--scale", "1"], 2, "--scale is for las"),
        (["-o", "out.ply", "--world", "--temp-dir", "none"], 1, "cannot write temporary files"),
        (["--format", "csv"], 2, "name one with -o"),
    ],
)
def test_a_fault_leaves_every_file_as_it_was(answer, tmp_path, options, code, cause):
    np.save("in.npy", [*[[1, 2, 3]] * 500, [0.5, 0, 0]])
    (tmp_path / "out.ply").write_text("before")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = answer("in.npy", *options)
    assert (done.returncode, done.stderr.decode().count("\n")) == (
        code,
        1,
    ) and cause in done.stderr.decode()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_wide_channels_come_through_whole(answer, device):
    random, xyz = np.random.default_rng(0), np.array([[0.0, 0, 0], [1, 0, 0], [5, 5, 5]])
    features = random.random((2, 1024), np.float32)
    save(with_channels(build(xyz[:2], type="index"), f=features), "grid.nvdb")
    np.savez("in.npz", points=xyz, mine=(mine := random.integers(0, 99, (3, 5), np.int16)))
    wanted = np.vstack([features, np.zeros(1024, np.float32)])

    def probed(*options):
        return answer("in.npz", "--device", device, *options)

    for sample in ("nearest", "linear"):
        assert probed("-o", "out.npz", "--sample", sample).returncode == 0
        with np.load("out.npz") as written:
            assert np.array_equal(written["f"], wanted) and np.array_equal(written["mine"], mine)
    for name in ("out.ply", "out.csv"):
        assert probed("-o", name).returncode == 0
        written = columns_of(name)
        assert np.array_equal([written[f"f_{n}"] for n in range(1024)], wanted.T)
    lines = probed("--json").stdout.splitlines()
    assert [json.loads(line)["channels"]["f"] for line in lines] == wanted.tolist()
    cells = [line.split()[-1].split(b",") for line in probed("--no-header").stdout.splitlines()]
    assert np.array_equal(np.array(cells).astype(np.float32), wanted)
    assert b"LAS holds 341 extra fields, not 1,024" in probed("-o", "out.las").stderr


def test_printed_batches_keep_their_order_up_to_a_fault(answer):
    np.save("in.npy", [*([n, 0, 0] for n in range(600)), [0.5, 0, 0]])
    done = answer("in.npy", "--no-header")
    assert [int(line.split()[0]) for line in done.stdout.splitlines()] == list(range(600))
    assert b"point 601: " in done.stderr
