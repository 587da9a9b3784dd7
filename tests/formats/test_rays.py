"""Rays as people type and save them, in a pipe and in a file."""

import gzip
import io
from contextlib import ExitStack

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from vdbtool.errors import VdbtoolError, VdbtoolWarning
from vdbtool.formats.clouds.options import read_options
from vdbtool.formats.rays import direction_columns, open_rays
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.positions import read_rays

RAYS = np.array([[1, -2, 3.5, 0, 1, 0.5], [40, 5e3, -0.25, 1, 0, 0]])
ORIGINS, DIRECTIONS = RAYS[:, :3], RAYS[:, 3:]
CLEAN = "1,-2,3.5,0,1,0.5\n40,5e3,-0.25,1,0,0\n"
TURNED = "0 1 0.5 1 -2 3.5\n1 0 0 40 5e3 -0.25\n"


def from_file(path, columns=None):
    with open_rays(path, read_options(columns)) as cloud:
        names = direction_columns(cloud)
        chunks = [[c.xyz, *(c.attributes[name] for name in names)] for c in cloud.chunks()]
    return [row for chunk in chunks for row in np.column_stack(chunk).tolist()]


def from_pipe(content):
    stream = Stream("stdin", io.BufferedReader(io.BytesIO(content)), ExitStack())
    return [row for batch in read_rays(stream) for row in batch.rows.tolist()]


@pytest.fixture(params=["pipe", "file"])
def read(request, tmp_path):
    def read(text):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / "rays.txt").write_bytes(content)
        return from_pipe(content) if request.param == "pipe" else from_file(tmp_path / "rays.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "x,y,z,dx,dy,dz\n" + CLEAN,
        "ox,oy,oz,dx,dy,dz\n" + CLEAN,
        "Rays of 3 May\n\nOrigin X (m),Origin Y (m),Origin Z (m),Dir X,Dir Y,Dir Z\n" + CLEAN,
        "x,y,z,nx,ny,nz\n" + CLEAN,
        "# an x y z and a direction on each line\n" + CLEAN,
        "dx dy dz ox oy oz\n" + TURNED,
        "# dx dy dz ox oy oz\n" + TURNED,
        ",x,y,z,dx,dy,dz\n0,1,-2,3.5,0,1,0.5\n1,40,5e3,-0.25,1,0,0\n",
        "x,y,z,ox,oy,oz,dx,dy,dz\n" + "".join(f"7,8,9,{row}\n" for row in CLEAN.split()),
        "nx,ny,nz,x,y,z,dx,dy,dz\n" + "".join(f"0,0,1,{row}\n" for row in CLEAN.split()),
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("utf-16"),
    ],
    ids=lambda text: ascii(text)[:28] if isinstance(text, str) else text[:2].hex(),
)
def test_spellings(read, text):
    assert read(text) == RAYS.tolist()


def test_whole_numbers_are_neither_decimals_nor_row_numbers(read):
    assert read("0,0,-5,1,0,0\n1,0,-5,1,0,0\n") == [[0, 0, -5, 1, 0, 0], [1, 0, -5, 1, 0, 0]]
    rows = [[number, 0.5, 0.25, 0.5, 1, 0] for number in range(9)]
    assert read("\n".join(" ".join(map(str, row)) for row in rows)) == rows


@pytest.mark.parametrize("count", [1, 600])
def test_a_direction_need_not_be_finite(read, count):
    found = read("1,2,3,nan,0,0\n1,2,3,0,-inf,NaN\n" * count)
    rows = [[1, 2, 3, np.nan, 0, 0], [1, 2, 3, 0, -np.inf, np.nan]]
    np.testing.assert_array_equal(found, rows * count)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5,6\n", "line 1.*a ray is an origin and a direction"),
        ("1,5 2,5 3,5\n", "line 1.*a ray is an origin and a direction"),
        ("1,5;2,5;3,5\n", "line 1.*a ray is an origin and a direction"),
        ("x,y,z\n1,2,3\n", "x,.?y,.?z.*a ray is an origin and a direction"),
        ("x,y,z,r,g,b\n" + CLEAN, "r,.?g,.?b.*a ray is an origin and a direction"),
        ("x0,y0,z0,x1,y1,z1\n" + CLEAN, "x1,.?y1,.?z1.*a ray is an origin and a direction"),
        ("ax ay az bx by bz\n" + TURNED, "ax.*a ray is an origin and a direction"),
        ("# x y z r g b\n" + TURNED, "r,? g,? b.*a ray is an origin and a direction"),
        ("x,y,z,dx,dy,dz\n1,2,3,0,0.5-,0\n", "0.5-"),
        ("1,2,3,0,(0.5),0\n", r"\(0.5\)"),
        ("7,1,2,3,0,0,1\n", "line 1.*columns"),
        (CLEAN + "1,2,3\n" + CLEAN, "line 3: expected (six|6)"),
        (CLEAN + "1,2,3,4,5,6,7\n" + CLEAN, "line 3: expected (six|6)"),
        (CLEAN + "1,2,3,up,0,0\n" + CLEAN, "line 3: .*up"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_ray_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(VdbtoolError, match=cause):
        read(text)


def test_in_a_pipe_an_empty_cell_is_not_nan():
    with pytest.raises(VdbtoolError, match="line 601: expected six"):
        from_pipe(b"1,2,3,nan,0,0\n" * 600 + b"1,2,3,,0,1\n")


def test_a_pipe_may_set_origin_and_direction_apart():
    assert from_pipe(b"1,2,3 0,0,1\n") == [[1, 2, 3, 0, 0, 1]]


def test_the_header_of_pandas_is_doubted(read):
    with pytest.warns(VdbtoolWarning, match="line 1 was read as a ray"):
        assert read("0,1,2,3,4,5\n" + CLEAN)[1:] == RAYS.tolist()


def records(names):
    return np.rec.fromarrays(RAYS.T, names=names)


def write_ply(path, names):
    PlyData([PlyElement.describe(records(names), "vertex")]).write(path)


BINARY = {
    "rows.npy": lambda path: np.save(path, RAYS.astype("f4")),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(RAYS)),
    "image.npy": lambda path: np.save(path, RAYS.reshape(1, 2, 6)),
    "records.npy": lambda path: np.save(path, records("ox,oy,oz,dx,dy,dz")),
    "one.npz": lambda path: np.savez(path, RAYS),
    "two.npz": lambda path: np.savez(path, directions=DIRECTIONS, origins=ORIGINS, t=[1, 2]),
    "nerf.npz": lambda path: np.savez(path, rays_o=ORIGINS, rays_d=DIRECTIONS),
    "directions.ply": lambda path: write_ply(path, "x,y,z,dx,dy,dz"),
    "normals.ply": lambda path: write_ply(path, "x,y,z,nx,ny,nz"),
}


@pytest.mark.parametrize("name", BINARY)
def test_binary_files(name, tmp_path):
    BINARY[name](tmp_path / name)
    assert from_file(tmp_path / name) == RAYS.tolist()


def test_a_column_of_three_rays_is_no_vector(tmp_path):
    np.savez(tmp_path / "a.npz", origins=np.eye(3), directions=-np.eye(3), t=[1, 2, 3])
    assert from_file(tmp_path / "a.npz") == np.hstack([np.eye(3), -np.eye(3)]).tolist()


@pytest.mark.parametrize("name", ["a.npy", "a.txt", "a.bin"])
def test_columns_can_be_named(name, tmp_path):
    rows = np.column_stack([[7, 8], DIRECTIONS, ORIGINS]).astype("<f4")
    write = {"a.npy": np.save, "a.txt": np.savetxt, "a.bin": lambda path, rows: rows.tofile(path)}
    write[name](tmp_path / name, rows)
    assert from_file(tmp_path / name, "_,dx,dy,dz,x,y,z") == RAYS.tolist()


FAULTY = {
    "three.npy": (lambda path: np.save(path, ORIGINS), "the array has 3 columns, not six"),
    "words.npy": (lambda path: np.save(path, ["a"]), "no plain numbers"),
    "unnamed.npz": (lambda path: np.savez(path, ORIGINS, DIRECTIONS), "rays have no origin"),
    "uneven.npz": (
        lambda path: np.savez(path, origins=ORIGINS, directions=DIRECTIONS[:1]),
        "origins has 2, directions has 1",
    ),
    "one_origin.npz": (
        lambda path: np.savez(path, origins=ORIGINS[0], directions=np.eye(3)),
        "origins is a single vector",
    ),
    "one_direction.npz": (
        lambda path: np.savez(path, rays_o=ORIGINS, rays_d=DIRECTIONS[0]),
        "rays_d is a single vector",
    ),
    "plain.ply": (lambda path: write_ply(path, "x,y,z,a,b,c"), "rays have no direction"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_faulty_binary_files(name, tmp_path):
    write, cause = FAULTY[name]
    write(tmp_path / name)
    with pytest.raises(VdbtoolError, match=cause):
        from_file(tmp_path / name)
