import pytest

from vdbtool.bench import readers
from vdbtool.errors import VdbtoolError


def test_every_case_is_measured_and_cleared_away(tmp_path):
    rows = readers.measure_readers(1500, tmp_path)
    assert {"binary PLY", "LAZ", "ASCII PLY", "messy XYZ"} <= {row["case"] for row in rows}
    for row in rows:
        assert list(row) == ["case", "points", "seconds", "baseline", "baseline_seconds"]
        assert row["points"] == 1500
    assert not list(tmp_path.iterdir())


def test_a_wrong_result_is_not_timed(tmp_path, monkeypatch):
    write = readers._write_pcd
    monkeypatch.setattr(readers, "_write_pcd", lambda path, points: write(path, points[::-1]))
    with pytest.raises(VdbtoolError, match="binary PCD: the points read back differ"):
        readers.measure_readers(10, tmp_path)
