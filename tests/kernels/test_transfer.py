import numpy as np
import pytest

from vdbtool import VdbtoolError
from vdbtool.arrays import to_host
from vdbtool.kernels.records import PIECE_BYTES, RecordField, Records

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


def test_records_are_unpacked_into_columns(backend, records):
    (table, run), read = records, []
    columns = backend.transfer.read_records(run, read.append)
    assert to_host(columns["xyz"]).tolist() == table["zyx"][:, ::-1].tolist()
    assert to_host(columns["n"]).tolist() == table["n"].tolist()
    assert sum(read) == table.nbytes


def test_a_file_that_shrinks_is_an_error(backend, records):
    with pytest.raises(VdbtoolError, match="truncated while"):
        backend.transfer.read_records(records[1]._replace(length=COUNT + 9), lambda _: None)


@pytest.mark.parametrize("size", [0, 1, PIECE_BYTES, 3 * PIECE_BYTES + 5])
def test_pieces_add_up_to_the_array(backend, size):
    data = np.random.default_rng(0).bytes(size)
    pieces = backend.transfer.pieces(backend.asarray(np.frombuffer(data, np.uint8)))
    assert b"".join(piece.tobytes() for piece in pieces) == data
