import numpy as np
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


def test_a_wrong_result_is_not_timed(tmp_path):
    case = readers.Case(
        "zeros", "a.npy", lambda path, rows: np.save(path, np.zeros((len(rows), 3)))
    )
    with pytest.raises(VdbtoolError, match="numbers of zeros that differ"):
        readers.measure_readers(10, tmp_path, [case])
