"""Whatever the bytes, a reader gives consistent chunks or one line. fuzz.py searches further."""

import gzip
import warnings

import numpy as np
import pytest

from tests.formats.clouds import files
from vdbtool.errors import VdbtoolError, VdbtoolWarning

FACES = "element face 1\nproperty list uchar int vertex_indices\n"
TRIANGLE = b"\x03" + np.arange(3, dtype="<i4").tobytes()
POINTS = files.vertices()
SEEDS = {name: data for name, data in files.every_format().items() if name != "packed.laz"} | {
    "faces_first.ply": files.ply(POINTS, before=FACES, body=TRIANGLE + POINTS.tobytes()),
    "faces_last.ply": files.ply(POINTS, after=FACES) + TRIANGLE,
    "faces.ascii.ply": files.ply(POINTS, "ascii", after=FACES) + b"3 0 1 2\n",
    "lists.ply": files.ply(POINTS[:1], after="property list uchar int views\n") + TRIANGLE,
    "packed.pcd": files.pcd(files.vertices(rgba=np.arange(4, dtype="u4")), "ascii"),
    "messy.csv": b'\xef\xbb\xbfScan\r\n"X";"Y";"Z";"Class";id\r\n1,5; 2;3;4;a\r\n;;;;\r\n# end',
    "sheet.csv": b'no #,x,y,z,t,n\nA #1,1,2,3,9007199254740993,"a\nb"\n#2,4,5,6,1,\nSum,5,7,9,,\n',
    "two_lines.ply": files.ply(POINTS[:2], "ascii", body=b"1 2\n3\n4 5\n6\n"),
    "splats.ply": files.packed_splats([0, 2**32 - 1]),
    "no_data.las": files.las(prepare=files.with_no_data, height=[1, 2, -99.99, 4]),
    "wide.txt": "x\ty\tz\n1\t2\t3\n".encode("utf-16"),
    "zipped.xyz": gzip.compress(files.rows(POINTS), mtime=0),
    "stored.npz": files.npz(np.savez, x=files.XYZ[:, 0], y=files.XYZ[:, 1], z=files.XYZ[:, 2]),
}


def read_or_refuse(path, content):
    """The points, or None if they were refused properly."""
    path.write_bytes(content)
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", VdbtoolWarning)
        try:
            return files.read_path(path).xyz
        except VdbtoolError as error:
            assert str(error).startswith(f"{path}: ")
            assert str(error).isprintable()
            return None


@pytest.mark.parametrize("name", SEEDS)
def test_changed_bytes_are_read_or_refused(name, tmp_path):
    assert read_or_refuse(tmp_path / name, SEEDS[name]) is not None
    random = np.random.default_rng(0)
    for _ in range(40):
        content = bytearray(SEEDS[name])
        for at in random.integers(len(content), size=random.integers(1, 4)):
            content[at] = random.choice(list(b'\0\xff\n\r 09-,"#e'))
        read_or_refuse(tmp_path / name, content)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "name", [name for name in files.every_format() if not name.endswith((".csv", ".xyz", ".obj"))]
)
def test_a_file_that_declares_its_count_is_refused_wherever_it_is_cut(name, pack, tmp_path):
    content = files.every_format()[name]
    last_cell = (
        3 if name.startswith(("ascii", "counted", "scan")) else 0
    )  # 60 cut to 6 is still a row
    for length in np.linspace(0, len(content) - last_cell - 1, 25).astype(int):
        assert read_or_refuse(tmp_path / name, pack(content[:length])) is None, length
