import numpy as np
import pytest

import vdbtool
from tests.grids import list_grids
from tests.helpers import scattered
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid.layout import FILE_RECORD, Codec


@pytest.mark.parametrize("codec", ["none", "zip", "blosc"])
def test_a_saved_grid_opens_with_the_same_bytes(tmp_path, device, codec):
    grid = vdbtool.build(scattered(3000), 0.05, name="scan é", device=device)  # several pieces
    grid.save(tmp_path / "a.nvdb", codec=codec)
    [stored] = list_grids(tmp_path / "a.nvdb")
    assert (stored.name, stored.codec.name.lower()) == ("scan é", codec)
    assert np.array_equal(stored.open().data, grid.to("cpu")._buffer.data)


@pytest.mark.parametrize(
    "name", ["float_fog_zip", "index_sidecar", "empty", "float_all_tiles_long_name"]
)
def test_the_checksum_and_the_record_are_those_that_nanovdb_wrote(shared, tmp_path, name):
    theirs, ours = shared / "grids" / f"{name}.nvdb", tmp_path / "a.nvdb"
    vdbtool.load(theirs).save(ours, checksum=True)
    assert (
        read_grid(ours).header["checksum"].tolist() == read_grid(theirs).header["checksum"].tolist()
    )
    records = [np.fromfile(path, FILE_RECORD, 1, offset=16)[0] for path in (ours, theirs)]
    for field in set(FILE_RECORD.names) - {"payload_size", "codec"}:
        assert np.array_equal(records[0][field], records[1][field]), field


def test_a_file_is_never_too_short_for_nanovdb_to_read(tmp_path):
    with pytest.warns(vdbtool.VdbtoolWarning):
        vdbtool.build(np.empty((0, 3)), 1).save(tmp_path / "a.nvdb", codec="zip")
    assert (tmp_path / "a.nvdb").stat().st_size >= 672
    assert list_grids(tmp_path / "a.nvdb")[0].codec == Codec.NONE


def test_blosc_frames_are_nanovdb_s_kind_and_the_same_every_time(tmp_path):
    grid, files = vdbtool.build(scattered(3000), 0.05, name="a"), set()
    for _ in range(3):
        grid.save(tmp_path / "a.nvdb", codec="blosc")
        files.add((tmp_path / "a.nvdb").read_bytes())
    [content] = files
    frame = content[16 + FILE_RECORD.itemsize + 2 + 8 :]
    assert (frame[2] & 1, frame[2] >> 5, frame[3]) == (1, 1, 4)  # shuffled, LZ4, words
