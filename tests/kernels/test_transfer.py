import numpy as np
import pytest

from vdbtool import VdbtoolError
from vdbtool.arrays import to_host
from vdbtool.formats.nvdb.writer import PIECE_BYTES
from vdbtool.kernels.records import Column, RecordRun


@pytest.fixture(params="<>")
def records(request, tmp_path, backend, monkeypatch):
    """Unaligned records, in more pieces than there are threads."""
    monkeypatch.setattr(backend.transfer, "_STAGE_BYTES", 1000)
    order = request.param
    dtype = np.dtype([("flag", "u1"), ("zyx", f"{order}f8", 3), ("n", f"{order}i2")])
    table = np.zeros(777, dtype)
    table["zyx"], table["n"] = np.random.default_rng(0).normal(size=(777, 3)), np.arange(777) - 300
    (tmp_path / "records").write_bytes(b"head!" + table.tobytes())
    columns = {"xyz": Column(np.dtype("3f8"), (17, 9, 1)), "n": Column(np.dtype("i2"), (25,))}
    return table, RecordRun(str(tmp_path / "records"), 5, 777, 27, order == ">", columns)


def test_records_are_unpacked_into_columns(backend, records):
    (table, run), read = records, []
    columns = backend.transfer.read_records(run, read.append)
    assert to_host(columns["xyz"]).tolist() == table["zyx"][:, ::-1].tolist()
    assert to_host(columns["n"]).tolist() == table["n"].tolist()
    assert sum(read) == table.nbytes


def test_a_file_that_shrinks_is_an_error(backend, records):
    with pytest.raises(VdbtoolError, match="truncated while"):
        backend.transfer.read_records(records[1]._replace(length=900), lambda _: None)


@pytest.mark.parametrize("size", [0, 1, PIECE_BYTES, 3 * PIECE_BYTES + 5])
def test_pieces_add_up_to_the_array(backend, size):
    data = np.random.default_rng(0).bytes(size)
    pieces = backend.transfer.pieces(backend.asarray(np.frombuffer(data, np.uint8)))
    assert b"".join(piece.tobytes() for piece in pieces) == data
