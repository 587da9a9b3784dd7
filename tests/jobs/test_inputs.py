import numpy as np
import pytest

import vdbtool
from tests.helpers import scattered, write_ply, xyz_columns
from vdbtool.arrays import to_host
from vdbtool.errors import VdbtoolError
from vdbtool.kernels.device import CPU


def colors(dtype, value, n=3):
    return {name: np.full(n, value, dtype) for name in ("red", "green", "blue")}


def test_files_of_every_encoding_join_in_order(tmp_path, device):
    xyz, label = scattered(700), np.arange(700, dtype="i2")
    encodings = ["binary_little_endian", "ascii", "binary_big_endian"] * 2 + ["ascii"]
    paths = [
        write_ply(tmp_path / f"{i}.ply", {"label": label[part], **xyz_columns(xyz[part])}, encoding)
        for i, encoding in enumerate(encodings)
        for part in [slice(100 * i, 100 * i + 100)]
    ]
    for given in (paths, [tmp_path]):
        cloud = vdbtool.read_points(*given, device=device)
        assert to_host(cloud.xyz).tobytes() == xyz.tobytes()
        assert to_host(cloud.attributes["label"]).tolist() == label.tolist()


def test_files_of_known_size_are_not_held_twice(tmp_path):
    path = write_ply(tmp_path / "a.ply", xyz_columns(np.ones((50_000, 3), "f4")))
    clouds = []
    peak = CPU.peak_bytes(lambda: clouds.append(vdbtool.read_points(*[path] * 30, device="cpu")))
    assert peak < 1.5 * clouds[0].xyz.nbytes


def test_types_widen_to_hold_every_file(tmp_path, device):
    xyz = scattered(3)
    a = write_ply(
        tmp_path / "a.ply", xyz_columns(xyz) | colors("u1", 255) | {"v": np.full(3, -1, "i1")}
    )
    b = write_ply(
        tmp_path / "b.ply",
        xyz_columns(xyz + np.float64(0.1)) | colors("u2", 1000) | {"v": np.full(3, 200, "u1")},
    )
    cloud = vdbtool.read_points(a, b, device=device)
    assert to_host(cloud.xyz).tolist() == [*xyz.tolist(), *(xyz + np.float64(0.1)).tolist()]
    assert to_host(cloud.attributes["color"])[:, 0].tolist() == [65535] * 3 + [1000] * 3
    assert to_host(cloud.attributes["v"]).tolist() == [-1] * 3 + [200] * 3


def test_an_attribute_that_one_file_lacks_is_left_out_with_a_warning(tmp_path):
    a = write_ply(tmp_path / "a.ply", xyz_columns(scattered(3)) | colors("u1", 9))
    b = write_ply(tmp_path / "b.ply", xyz_columns(scattered(3)))
    with pytest.warns(vdbtool.VdbtoolWarning, match=r"color \(not in .*b.ply\)"):
        assert not vdbtool.read_points(a, b).attributes


def test_an_empty_file_costs_no_attributes(tmp_path):
    a = write_ply(tmp_path / "a.ply", xyz_columns(scattered(3)) | colors("u1", 9))
    b = write_ply(tmp_path / "b.ply", xyz_columns(scattered(0)))
    assert vdbtool.read_points(b, a, b).attributes["color"].tolist() == [[9] * 3] * 3


def test_a_wide_source_must_be_as_wide_in_every_file(build, tmp_path):
    for width in (4, 6):
        np.savez(tmp_path / f"{width}.npz", points=np.eye(3), f=np.ones((3, width)))
    with pytest.raises(VdbtoolError, match=r"4\.npz: has no 'f_4', which other inputs have"):
        build([tmp_path / "4.npz", tmp_path / "6.npz"], 1.0, channels=["f"])
