import json

import numpy as np
import pytest

from tests.helpers import scattered


@pytest.fixture
def sweeps(tmp_path):
    (tmp_path / "sweeps").mkdir()
    for number in range(5):
        points = np.column_stack([scattered(300, number), np.linspace(0, 1, 300)])
        np.save(tmp_path / "sweeps" / f"{number}.npy", points)
    poses = [[n, n, 0, 0, 0, 0, 0.6, 0.8] for n in range(5)]
    np.savetxt(tmp_path / "poses.txt", poses)
    np.savetxt(tmp_path / "third.txt", poses[2:3])


def test_each_grid_is_that_of_its_file_alone(cli_here, sweeps, tmp_path, device):
    (tmp_path / "sweeps" / "1.npy").write_bytes(b"\x93NUMPY")
    common = "--where", "z > 0", "--channel", "count", "--codec", "zip", "--device", device
    done = cli_here(
        "build", "sweeps", "--each", "-o", "a/b", "--poses", "poses.txt", "--json", *common
    )
    lines = [*map(json.loads, done.stdout.splitlines())]
    assert done.returncode == 1
    assert b"vdbtool: sweeps/1.npy: " in done.stderr and b"1 of 5 files could not" in done.stderr
    assert [line["input"] for line in lines] == [f"sweeps/{n}.npy" for n in range(5)]
    assert "error" in lines.pop(1)
    written = sorted(str(path.relative_to(tmp_path)) for path in (tmp_path / "a/b").iterdir())
    assert [line["output"] for line in lines] == written
    assert {line["points"] + line["filtered"] for line in lines} == {300}
    alone = cli_here("build", "sweeps/2.npy", "--poses", "third.txt", "-o", "-", *common)
    assert alone.stdout == (tmp_path / "a/b/2.nvdb").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweeps", "old/3.ply.gz", "-o", "out"], b"would both be built to out/3.nvdb"),
        (["sweeps", "-o", "-"], b"not a pipe"),
        (["sweeps", "-o", "out.nvdb"], b"names a folder"),
    ],
)
def test_a_mistake_is_found_before_anything_is_made(cli_here, sweeps, tmp_path, arguments, message):
    done = cli_here("build", "--each", *arguments)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not [*tmp_path.glob("out*")]
