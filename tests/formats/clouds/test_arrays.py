"""NPY, NPZ and KITTI."""

import gzip
import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import NORMALS, RGB, XYZ
from vdbtool.errors import VdbtoolWarning

MANY = np.random.default_rng(0).normal(size=(40, 3)).astype("f4")


@pytest.mark.parametrize(
    "array",
    [MANY, MANY.astype(">f4"), MANY.reshape(5, 8, 3), MANY.T, MANY.T.copy(), MANY.T.copy().T],
    ids=["rows", "big-endian", "image", "3 x n", "3 x n by rows", "by columns"],
)
def test_shapes_and_orders(array, read):
    assert_array_equal(read(files.npy(array)).xyz, MANY, strict=True)


def test_a_point_in_each_column_with_its_intensity(read):
    cloud = read(files.npy(np.vstack([MANY.T, MANY[:, 0] * 9])))
    assert_array_equal(cloud.xyz, MANY)
    assert_array_equal(cloud["intensity"], MANY[:, 0] * 9)


def test_records_with_vectors_flags_gaps_and_text(read):
    fields = [("seen", "?"), ("xyz", "f8", 3), ("name", "U4"), ("normal", "f8", 3)]
    points = np.zeros(4, np.dtype(fields, align=True))
    points["seen"], points["xyz"], points["normal"] = [1, 0, 0, 1], XYZ, NORMALS
    with pytest.warns(VdbtoolWarning, match="not numbers: name"):
        cloud = read(files.npy(points))
    assert_array_equal(cloud.xyz, XYZ)
    assert_array_equal(cloud["normal"], NORMALS)
    assert_array_equal(cloud["seen"], np.array([1, 0, 0, 1], "u1"), strict=True)


def test_an_empty_array(read):
    assert len(read(files.npy(np.empty((0, 3)))).xyz) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (files.npy(np.array([{}, {}])), "does not hold plain numbers"),
        (files.npy(XYZ[:, :2]), "three columns, x, y and z; found 2"),
        (files.npy(np.zeros((2, 5000))), "over the limit of 4,096"),
        (files.npy(XYZ).replace(b"(4, 3), }" + b" " * 12, b"(1000000000000, 3), }"), "4 found"),
        (files.npy(XYZ).replace(b"descr", b"nodes"), "the NPY header is damaged"),
        (files.npz(a=XYZ, b=NORMALS), "which array holds the positions (found a, b)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_are_named(content, message, refusal):
    assert message in refusal(content)


@pytest.mark.parametrize(
    "positions",
    [{"points": XYZ}, {"XYZ": np.asfortranarray(XYZ)}, dict(zip("xyz", XYZ.T, strict=True))],
)
def test_an_archive_brings_its_other_arrays_along(positions, read):
    labels = np.array([2**60 + 1, 0, 1, 2])
    content = files.npz(normals=NORMALS, **positions, rgb=RGB, labels=labels, pose=np.eye(3))
    with pytest.warns(VdbtoolWarning, match="do not match the points: pose"):
        cloud = read(content)
    assert_array_equal(cloud.xyz, XYZ)
    assert_array_equal(cloud["normal"], NORMALS)
    assert_array_equal(cloud["color"], RGB)
    assert_array_equal(cloud["labels"], labels, strict=True)


def test_an_archive_of_one_array_needs_no_name(read):
    assert_array_equal(read(files.npz(arr_0=files.vertices())).xyz, XYZ)


def test_images_stored_in_different_orders_are_not_paired(read):
    image = MANY.reshape(5, 8, 3)
    with pytest.warns(VdbtoolWarning, match="do not match the points: normals"):
        assert not read(files.npz(points=image, normals=np.asfortranarray(image))).attributes


def test_a_zip_of_other_files(refusal):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("scan.xyz", "1 2 3\n")
    assert "unpack the point files" in refusal(file.getvalue())


@pytest.mark.parametrize(("name", "pack"), [("a.bin", bytes), ("a.BIN.gz", gzip.compress)])
@pytest.mark.parametrize("start", [b"\0\0", b"\xff\xfe", b"\x1f\x8b"])
def test_kitti_whatever_its_first_bytes(start, name, pack, read):
    content = start + np.hstack([MANY, MANY[:, :1]]).tobytes()[2:]
    cloud = read(pack(content), name)
    assert np.column_stack([cloud.xyz, cloud["intensity"]]).tobytes() == content


def test_five_fields_are_not_taken_for_kitti_s_four(read, refusal):
    content = np.column_stack([MANY, MANY[:, 0], np.arange(40) % 32]).astype("f4").tobytes()
    assert "--columns x,y,z,intensity,ring" in refusal(content, "a.bin")
    assert_array_equal(read(content, "a.bin", columns="x,y,z,_,ring").xyz, MANY)
    assert_array_equal(read(content, "a.pcd.bin").xyz, MANY)


def test_other_bin_files(refusal):
    assert "not a whole number of 16-byte points" in refusal(MANY[:5].tobytes(), "a.bin")
    assert "not KITTI points" in refusal(np.arange(400).tobytes(), "a.bin")


@pytest.mark.parametrize("width", range(3, 17))
def test_the_quick_look_passes_only_four_fields(width):
    from vdbtool.bench.shapes import sweep
    from vdbtool.formats.clouds.widths import _is_plainly_four

    rng, xyz, passed = np.random.default_rng(width), sweep(120_000, np), 0
    for start in rng.integers(0, 110_000, 20):
        some = xyz[start : start + 6000]
        kinds = np.zeros(6000), rng.random(6000), np.arange(6000.0), some[:, 1]
        fields = [some, *(kinds[n] for n in rng.integers(0, 4 if width != 4 else 2, width - 3))]
        passed += _is_plainly_four(np.column_stack(fields).ravel()[:16384].reshape(-1, 4))
    assert passed >= 10 if width == 4 else passed == 0
