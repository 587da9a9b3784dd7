import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from vdbtool import VdbtoolError
from vdbtool.arrays import to_host
from vdbtool.kernels.records import PIECE_BYTES, Decompressor, RecordField, Records

COUNT = 700_001


@pytest.fixture(params="<>")
def records(request, tmp_path, backend):
    """Unaligned records, in several pieces."""
    order = request.param
    dtype = np.dtype([("flag", "u1"), ("zyx", f"{order}f8", 3), ("n", f"{order}i2")])
    table = np.zeros(COUNT, dtype)
    table["zyx"], table["n"] = (
        np.random.default_rng(0).normal(size=(COUNT, 3)),
        np.arange(COUNT) % 999 - 300,
    )
    (tmp_path / "records").write_bytes(b"head!" + table.tobytes())
    columns = {
        "xyz": RecordField(np.dtype("3f8"), (17, 9, 1)),
        "n": RecordField(np.dtype("i2"), (25,)),
    }
    return table, Records(str(tmp_path / "records"), 5, COUNT, 27, order == ">", columns)


def read(backend, run, progress=lambda _: None):
    """The columns on the host, and the number of records that are flagged."""
    out = {n: backend.asarray(np.zeros(run.length, c.dtype)) for n, c in run.columns.items()}
    flagged = backend.transfer.read_records(run, out, progress)
    return {name: to_host(column) for name, column in out.items()}, flagged


def test_records_are_unpacked_into_columns(backend, records):
    (table, run), done = records, []
    columns, flagged = read(backend, run, done.append)
    assert_array_equal(columns["xyz"], table["zyx"][:, ::-1])
    assert_array_equal(columns["n"], table["n"])
    assert (sum(done), flagged) == (table.nbytes, 0)


def test_a_file_that_shrinks_is_an_error(backend, records):
    with pytest.raises(VdbtoolError, match="truncated while"):
        read(backend, records[1]._replace(length=COUNT + 9))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("count", [1, 33, 170_001])
def test_numbers_are_scaled_and_bits_are_picked_and_counted(backend, tmp_path, count, compressed):
    data = np.random.default_rng(0).bytes(13 * count)
    table, bits = np.frombuffer(data, [("bits", "u1"), ("steps", "<i4", 3)]), np.dtype("u1")
    (tmp_path / "records").write_bytes(b"" if compressed else data)
    scales, origins = (0.001, -1 / 3, 1e300), (5e5 + 0.1, 0.7, -1.0)
    columns = {
        "xyz": RecordField(
            np.dtype("3f8"), (1, 5, 9), scaling=(*zip(scales, origins, strict=True),)
        ),
        "bits": RecordField(bits, (0,), 0b0011_1000),
    }
    run = Records(str(tmp_path / "records"), 0, count, 13, False, columns)
    source = Decompressor(io.BytesIO(data).readinto, 90_000) if compressed else None
    found, flagged = read(
        backend, run._replace(withheld=RecordField(bits, (0,), 0x80), decompressor=source)
    )
    with np.errstate(over="ignore"):
        assert found["xyz"].tobytes() == (table["steps"] * scales + origins).tobytes()
    assert_array_equal(found["bits"], table["bits"] >> 3 & 7)
    assert flagged == (table["bits"] >= 0x80).sum()


@pytest.mark.parametrize("size", [0, 1, PIECE_BYTES, 3 * PIECE_BYTES + 5])
def test_pieces_add_up_to_the_array(backend, size):
    data = np.random.default_rng(0).bytes(size)
    pieces = backend.transfer.pieces(backend.asarray(np.frombuffer(data, np.uint8)))
    assert b"".join(piece.tobytes() for piece in pieces) == data
