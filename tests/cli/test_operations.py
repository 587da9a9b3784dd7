"""The commands from grid to grid, all together. ``tests/ops`` checks what each one computes."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest

import vdbtool
from tests import grids
from tests.ops.dense import assert_valid, small_references
from tests.query.test_damage import KINDS, damaged
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.columns import is_level_set
from vdbtool.ops.sphere import make_sphere

#: Each command on a.nvdb, and its method.
COMMANDS = {
    "dilate a.nvdb -n 2 --neighbors 6": lambda a: a.dilate(2, 6),
    "erode a.nvdb --neighbors 6": lambda a: a.erode(neighbors=6),
    "coarsen a.nvdb -f 4": lambda a: a.coarsen(4),
    "refine a.nvdb": lambda a: a.refine(),
    "filter a.nvdb --where i>1 --crop -50,-50,50,50": lambda a: a.filter(
        "i>1", crop="-50,-50,50,50"
    ),
    "combine union a.nvdb a.nvdb": lambda a: a.combine(a),
    "combine intersection a.nvdb a.nvdb": lambda a: a.combine(a, "intersection"),
    "combine difference a.nvdb a.nvdb": lambda a: a.combine(a, "difference"),
    "combine change a.nvdb a.nvdb": lambda a: a.combine(a, "change"),
    "label a.nvdb --neighbors 18": lambda a: a.label(18),
}
LAYERS = "dilate", "erode"  #: which make gigabytes of leaves on the faces of a large tile
RESHAPING = *LAYERS, "coarsen", "refine"
each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda c: c.split(" a.")[0])


@pytest.fixture
def a(tmp_path):
    return grids.save(grids.own("index"), tmp_path / "a.nvdb")


@each_command
def test_a_command_writes_what_its_method_gives(cli_here, a, device, command):
    done = cli_here(*command.split(), "--device", device, "--json")
    grid, report = COMMANDS[command](vdbtool.load(a)), json.loads(done.stderr.splitlines()[-1])
    assert done.stdout == grid.to_bytes()
    assert report["device"].startswith(device) and report["active_voxels"] == grid.active_voxels


@each_command
def test_warp_reads_the_result(warp, cli_here, a, command):
    done = cli_here(
        *command.split(), "--codec", "zip", "--checksum", "--name", "made", "-o", "b.nvdb"
    )
    assert done.stderr.startswith(b"vdbtool: b.nvdb: index grid, ") and not done.stdout
    assert cli_here("validate", "b.nvdb").returncode == 0
    path = a.with_name("b.nvdb")
    volume, grid = (
        warp.Volume.load_from_nvdb(io.BytesIO(path.read_bytes()), "cpu"),
        vdbtool.load(path),
    )
    assert grid.name == volume.get_grid_info().name == "made"
    assert volume.get_voxels().numpy().tolist() == grid.voxels().tolist()
    assert volume.feature_array(0).numpy()[1:].tolist() == grid.channels["count"].tolist()


def test_nanovdb_validates_fog_and_level_sets(tool, cli_here, tmp_path):
    for kind in ("fog", "level-set"):
        for name, center in (("a.nvdb", "0,0,0"), ("b.nvdb", "9,0,0")):
            cli_here(
                "make", "sphere", "--radius", 16, "--kind", kind, "--center", center, "-o", name
            )
        refused = RESHAPING if kind != "fog" else ()
        for command in (c.replace("a.nvdb a.", "a.nvdb b.") for c in COMMANDS):
            if not command.startswith(("label", "combine change", *refused)):  # it knows no index
                assert cli_here(*command.split(), "-o", "c.nvdb").returncode == 0
                check = [tool("nanovdb_validate", "libnanovdb-tools"), "-v", tmp_path / "c.nvdb"]
                assert b"passed" in subprocess.run(check, capture_output=True).stdout, command


@pytest.mark.filterwarnings("ignore::vdbtool.VdbtoolWarning")
@pytest.mark.parametrize("command", [c for c in COMMANDS if "inter" not in c and "change" not in c])
def test_every_reference_grid_is_an_input(shared, device, command):
    """But for a level set that would be spoiled, and a result that leaves int32 or is slow."""
    clouds = [read_grid(path) for path in sorted((shared / "grids").glob("*.gz"))]
    for stored in (*(grid for grid, _ in small_references(shared)), *clouds):
        given, method = vdbtool.Grid(stored), COMMANDS[command]
        if is_level_set(stored) and command.startswith(RESHAPING):
            with pytest.raises(vdbtool.VdbtoolError, match="a level set's values are distances"):
                method(given.to(device))
        elif "extreme" in stored.source and command.startswith(("dilate", "refine")):
            with pytest.raises(vdbtool.VdbtoolError, match="beyond the 32-bit range"):
                method(given.to(device))
        elif not (stored.header["tile_counts"][1:].any() and command.startswith(LAYERS)):
            made = method(given.to(device))
            assert_valid(made._buffer)
            assert (made.name, made.device[:3]) == (given.name, device[:3])
            if device != "cpu":
                assert made.to_bytes() == method(given).to_bytes(), stored.source


@pytest.mark.parametrize("kind", [*KINDS, "level set"])
def test_a_damaged_grid_gives_one_line_or_a_sound_grid(cli_here, tmp_path, kind):
    codes, commands = set(), [*COMMANDS]
    grid = grids.own(kind) if kind in KINDS else make_sphere(9, fog=False, center=(60, 60, 60))
    for number, data in enumerate(damaged(grid, 2 * len(commands))):
        data.tofile(tmp_path / "a.nvdb")
        done = cli_here(*commands[number % len(commands)].split(), "-q", "-o", f"{number}.nvdb")
        codes.add(done.returncode)
        if done.returncode:
            assert done.stderr.startswith(b"vdbtool: ") and done.stderr.count(b"\n") == 1
            assert not (tmp_path / f"{number}.nvdb").exists()
        else:
            assert cli_here("validate", f"{number}.nvdb").returncode == 0
    assert codes == {0, 1}


def test_damage_that_an_operation_would_copy_is_refused(cli_here, a):
    def complaint(grid):
        grid.data.tofile(a)
        return cli_here("filter", a, "--where", "i > 0", "-o", "b.nvdb").stderr

    bent, hollow, filled = (grids.copied(grids.own("points")) for _ in range(3))
    bent.header["inverse"] *= 2
    hollow.nodes("leaf")["mask"][0] = 2**64 - 1
    filled.root["background"] = 1
    assert b"inverse does not undo its matrix" in complaint(bent)
    assert b"an active voxel holds no points" in complaint(hollow)
    assert b"its background holds points" in complaint(filled)
    content = bytearray(vdbtool.Grid(grids.own("float")).to_bytes(checksum=True))
    content[len(content) // 2] ^= 1
    a.write_bytes(content)
    assert b"checksum" in cli_here("dilate", a, "-o", "b.nvdb").stderr


def test_the_pipeline_that_drops_specks(cli, cli_here, tmp_path):
    block = np.indices((4, 4, 4)).reshape(3, -1).T
    np.save(tmp_path / "scan.npy", np.float32([*block, *block[:49] + 9, [-7, 0, 0]]) * 0.2)
    built = cli_here("build", "scan.npy", "-s", 0.2, "--channel", "count", "-o", "-")
    labeled = cli("label", "-", stdin=built.stdout)
    cli("filter", "-", "--where", "component_size >= 50", "-o", "clean.nvdb", stdin=labeled.stdout)
    clean = vdbtool.load(tmp_path / "clean.nvdb")
    assert clean.voxels().tolist() == block.tolist() and clean.channels["count"].sum() == 64


def test_either_side_of_combine_may_be_stdin(cli, cli_here, tmp_path):
    old, new = (vdbtool.build([[x, 0, 0], [1, 0, 0]], 1, device="cpu") for x in (0, 2))
    old.save(tmp_path / "old.nvdb")
    (tmp_path / "c.nvdb").write_bytes(
        cli("combine", "change", "old.nvdb", "-", stdin=new.to_bytes()).stdout
    )
    assert vdbtool.load(tmp_path / "c.nvdb").channels["change"].tolist() == [1, 3, 2]
    drawn = cli_here("render", "c.nvdb", "--color", "change", "--size", "64x48", "-o", "-")
    assert drawn.stdout.startswith(b"\x89PNG")


def test_grids_are_chosen_by_name(cli_here, tmp_path):
    named = (vdbtool.build(np.eye(3)[:n], 1, name=f"g{n}", device="cpu") for n in (1, 3))
    (tmp_path / "two.nvdb").write_bytes(b"".join(grid.to_bytes() for grid in named))
    command = "combine difference two.nvdb two.nvdb --json -o c.nvdb --grid g3".split()
    reports = [json.loads(cli_here(*command, *more).stdout) for more in ((), ("--grid", "g1"))]
    assert [(r["input_voxels"], r["active_voxels"]) for r in reports] == [([3, 3], 0), ([3, 1], 2)]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("combine union - -", "only one of the grids can come from stdin"),
        ("combine xor - a.nvdb", "unknown operation 'xor'"),
        ("combine union - a.nvdb -o a.nvdb", "the output is also an input"),
        ("dilate - --neighbors 8", "6, 18 or 26 neighbours"),
        ("erode - -n -1", "--steps"),
        ("refine - -f 0", "--factor"),
        ("refine - --grid a --grid b", "--grid is given more often"),
        ("filter -", "give --where or --crop"),
        ("filter - --where i>", "--where"),
        ("label - -o b.ply", "end the name with .nvdb"),
        ("label - --device tpu", "unknown device"),
    ],
)
def test_bad_usage_is_refused_before_stdin_is_read(cli_here, a, command, message):
    done = cli_here(*command.split())
    assert done.returncode == 2 and message in done.stderr.decode()


def test_a_terminal_gets_no_grid(cli_here, a, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    assert b"will not write binary data to a terminal" in cli_here("dilate", a).stderr


def test_a_refusal_leaves_the_old_output(cli_here, a):
    (kept := a.with_name("b.nvdb")).write_bytes(b"old")
    done = cli_here("dilate", a, "-n", 10**6, "-o", kept)
    assert done.returncode == 1 and b"the grid would take at least" in done.stderr
    assert kept.read_bytes() == b"old"
