"""Whatever the bytes, a ``.vdb`` gives valid grids or one line. fuzz.py searches further."""

import gzip
import struct
import warnings
import zlib

import numpy as np
import pytest

import vdbtool
from tests.formats.vdb import files
from tests.formats.vdb.files import instance, points, vdb, volume
from vdbtool.errors import TooLargeError, VdbtoolError, VdbtoolWarning
from vdbtool.formats.nvdb import reader
from vdbtool.formats.vdb.frames import PIECE, unblosc, unzip
from vdbtool.kernels.device import CPU
from vdbtool.query.validate import validate

BLOSC = volume()[0]
SEEDS = {
    "blosc": vdb(BLOSC, instance("b", BLOSC)),
    "zip_stream": vdb(volume("a", "vec3s", flags=3, half=True)[0], offsets=False),
    "raw": vdb(volume("a", "int32", flags=2)[0]),
    "paged_points": vdb(points()),
    "points_stream": vdb(points(storage="frames"), offsets=False),
}


def read_or_refuse(path, content):
    """How many of its grids were read. Those are valid, and the others were refused properly."""
    path.write_bytes(content)

    def attempt(read, *arguments):
        try:
            return read(*arguments)
        except VdbtoolError as error:
            assert str(error).startswith(f"{path}: ") and str(error).isprintable()
            return None

    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", VdbtoolWarning)
        file = attempt(reader.open_grids, path, False)
        grids = [*filter(None, (attempt(grid.open) for grid in file.grids))] if file else []
        for grid in grids:
            validate(grid)
        if b"ptdataidx32" in content:
            attempt(vdbtool.read_points, path)
    return len(grids)


def changed(content, random):
    """With a few bytes changed, near those that are not zero: a tree's masks are mostly zeros."""
    places = random.choice(np.flatnonzero(np.frombuffer(content, "u1")), random.integers(1, 4))
    content = bytearray(content)
    for at in np.minimum(places + random.integers(4, size=len(places)), len(content) - 1):
        content[at] = random.choice([0, 1, 0x7F, 0x80, 0xFF, content[at] ^ 1, random.integers(256)])
    return bytes(content)


@pytest.mark.parametrize("name", SEEDS)
def test_changed_bytes_are_read_or_refused(name, tmp_path):
    whole, random = read_or_refuse(tmp_path / name, SEEDS[name]), np.random.default_rng(0)
    counts = [read_or_refuse(tmp_path / name, changed(SEEDS[name], random)) for _ in range(25)]
    assert min(counts) < whole


@pytest.mark.parametrize("name", SEEDS)
def test_a_file_is_refused_wherever_it_is_cut(name, tmp_path):
    content, whole = SEEDS[name], read_or_refuse(tmp_path / name, SEEDS[name])
    for length in [*range(0, 300, 30), *np.linspace(300, len(content) - 1, 10).astype(int)]:
        assert read_or_refuse(tmp_path / name, content[:length]) < whole, length


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (vdb(BLOSC, version=221), "version 221 of OpenVDB's format is not supported"),
        (vdb(BLOSC, version=226), "only 222 to 225"),
        (vdb()[:-4] + struct.pack("<i", 2**31 - 1), "grids, over the limit of 65,536"),
        (vdb(), "holds no grids"),
        (vdb(volume(origins=[(8, 0, 0)])[0]), "an entry of its root is out of place"),
        (vdb(BLOSC._replace(tree_type="Tree_float_4_3_3")), "tree type"),
    ],
)
def test_what_is_refused(content, cause, tmp_path):
    (tmp_path / "a.vdb").write_bytes(content)
    with pytest.raises(VdbtoolError, match=cause):
        vdbtool.load(tmp_path / "a.vdb")


@pytest.mark.parametrize(("expand", "pack"), [(unzip, zlib.compress), (unblosc, files.blosc)])
def test_no_more_is_expanded_than_the_tree_calls_for(expand, pack):
    bomb = pack(bytes(16 << 20))

    def read():
        with pytest.raises(VdbtoolError, match="damaged"):
            expand(memoryview(bomb), np.array([(0, len(bomb), 2048)], PIECE))

    assert CPU.peak_bytes(read) < 1 << 20


def test_what_memory_cannot_hold_is_refused_before_it_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(CPU, "free_memory", lambda: 1 << 20)
    counts, path = np.zeros((1, 512), np.uint32), tmp_path / "a.vdb"
    counts[0, 0] = 2**31  # of one uniform position
    one = {"P": ("vec3s", "null", files.OFFSETS[:1])}
    path.write_bytes(vdb(points(attributes=one, counts=counts)))
    for read in (vdbtool.load, vdbtool.read_points):
        with pytest.raises(TooLargeError, match="reading it takes 137 GB"):
            read(path)
    monkeypatch.setattr(reader, "_GROWTH_BYTES", 1 << 20)
    path.write_bytes(gzip.compress(vdb() + bytes(4 << 20)))
    with pytest.raises(TooLargeError, match="more than memory does"):
        vdbtool.load(path)
