"""The API takes what a user would pass, and answers anything else with ``VdbtoolError``."""

import inspect
import warnings

import numpy as np
import pyarrow
import pytest

import vdbtool
from vdbtool import VdbtoolError

pandas = pytest.importorskip("pandas", reason="needs pandas (the test extra)")
XYZ = np.array([[1.0, 2, 3], [4, 5, 6]])
TABLE = {"Z": XYZ[:, 2], "Y": XYZ[:, 1], "X": XYZ[:, 0], "heat": np.array([7.0, 8])}


def test_lists_of_paths_and_of_columns(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.xyz").write_text("3 2 1\n")
    for paths in ([tmp_path / "a.xyz", str(tmp_path / "b.xyz")], tmp_path.glob("*")):
        assert vdbtool.read_points(paths, columns=["z", "y", "x"]).xyz.tolist() == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    "make",
    [dict, pandas.DataFrame, pyarrow.table, lambda t: pandas.DataFrame(t).to_records(index=False)],
)
def test_tables_are_taken_by_their_names(make):
    grid = vdbtool.build(make(TABLE), 1, channels=["heat"])
    assert grid.voxels().tolist() == XYZ.tolist()
    assert grid.probe(make(TABLE), world=True).channels["heat"].tolist() == [7, 8]
    other = vdbtool.build(XYZ, 1, attributes=make({"heat": TABLE["heat"]}), channels="heat")
    assert other.stats() == grid.stats()


def test_a_frame_s_words_are_left_out_and_its_colours_joined():
    frame = pandas.DataFrame(TABLE | {"name": ["a", "b"], "r": [1, 2], "g": [3, 4], "b": [5, 6]})
    frame["age"] = pandas.array([None, 3], "Int64")
    with pytest.warns(vdbtool.VdbtoolWarning, match="not numbers: name$"):
        found = vdbtool.build(frame, 1, channels=["color", "age:max"]).probe(XYZ).channels
    np.testing.assert_equal(found, {"color": [[1, 3, 5], [2, 4, 6]], "age": [np.nan, 3]})
    assert vdbtool.build(pandas.DataFrame(XYZ), 1).voxels().tolist() == XYZ.tolist()


def test_a_frame_of_three_columns_is_taken_in_its_order():
    with pytest.warns(vdbtool.VdbtoolWarning, match="X, Z, Y are taken in that order"):
        grid = vdbtool.build(pandas.DataFrame(TABLE)[["X", "Z", "Y"]], 1)
    assert grid.voxels().tolist() == XYZ[:, [0, 2, 1]].tolist()


def calls(folder):
    grid = vdbtool.build(XYZ, 1, type="index")
    grid.save(folder / "a.nvdb")
    np.save(folder / "a.npy", XYZ)
    yield vdbtool.build, {"points": XYZ}
    yield vdbtool.load, {"path": folder / "a.nvdb"}
    yield (lambda paths=folder / "a.npy", **k: vdbtool.read_points(paths, **k)), {}
    yield grid.probe, {"positions": XYZ}
    yield grid.index, {"positions": XYZ}
    yield grid.export, {"path": folder / "a.ply"}
    yield grid.render, {"path": folder / "a.png", "size": 8}
    yield grid.to_bytes, {}
    yield grid.raster, {}
    yield grid.with_channel, {"name": "a", "values": [1, 2]}
    yield grid.save, {"path": folder / "b.nvdb"}
    yield grid.to, {"device": "cpu"}


def options_of(function):
    function = vdbtool.read_points if function.__name__ == "<lambda>" else function
    return inspect.signature(function).parameters


def test_none_stands_for_any_default(tmp_path):
    for function, needed in calls(tmp_path):
        optional = [name for name, p in options_of(function).items() if p.default is not p.empty]
        assert type(function(**dict.fromkeys(optional) | needed)) is type(function(**needed))


ODD = [None, 3, -1.5, np.nan, 10**400, 1j, "", "a\0", b"\xff", [], [[1], [1, 2]], ["a", 1], {1: 2}]
ODD += [object(), np.ones((2, 2)), np.array(["a"]), {"x": [1], "y": [1, 2], "z": "a"}, len]


def test_anything_else_is_our_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    escaped, refused = [], 0
    for function, needed in calls(tmp_path):
        for name in options_of(function):
            for value in ODD:
                try:
                    with warnings.catch_warnings(action="ignore"):
                        function(**needed | {name: value})
                except VdbtoolError:
                    refused += 1
                except Exception as error:
                    escaped.append(f"{function.__name__}({name}={value!r:.30}): {error!r:.80}")
    assert not escaped, "\n".join(escaped)
    assert refused > 300


def test_probe_does_not_look_under_a_mask():
    grid = vdbtool.build(XYZ, 1)
    assert grid.probe(np.ma.array(XYZ)).active.all()
    with pytest.raises(VdbtoolError, match="row 1: the position is masked"):
        grid.probe(np.ma.masked_equal(XYZ, 5))
