"""Rows as text."""

import json

import numpy as np
import pytest

from vdbtool.cli.rows import format_rows


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_many_floats_are_spelled_as_python_spells_each(dtype):
    random = np.random.default_rng(0)
    spread = random.normal(size=20_000) * 10.0 ** random.integers(-8, 20, 20_000)
    edges = [0, -0.0, 1e-4, 9.9e-5, 2, 1e9, 1e9 - 0.5, 1e16, 0.1, np.nan, -np.inf]
    with np.errstate(over="ignore"):
        column = np.array([*edges, *spread, *spread.round(2)]).astype(dtype)
    expected = [json.dumps({"a": n if np.isfinite(n) else None}) for n in column.tolist()]
    assert format_rows({"a": column}, as_json=True).splitlines() == expected
    doubles = column.astype("f8")
    assert format_rows({"a": doubles}, as_json=False).split() == [*map(str, doubles.tolist())]
