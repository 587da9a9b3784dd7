import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.formats.clouds import files
from tests.formats.clouds.files import NORMALS, RGB, XYZ
from vdbtool.errors import VdbtoolWarning
from vdbtool.formats.stream import BLOCK_BYTES

ROWS = files.rows(XYZ).decode()
CSV = ROWS.replace(" ", ",")
INDEXED = "".join(f"{index},{row}\n" for index, row in enumerate(CSV.split()))
SURVEYED = "".join(f"{n},{row}\n" for n, row in zip((101, 230, 105, 7), CSV.split(), strict=True))
LEVELS = np.array([[-900.5], [3], [70000], [0.25]])


@pytest.mark.parametrize(
    "text",
    [
        ROWS.rstrip(),
        ROWS + "\x1a",
        "4\n" + ROWS,
        "1\n" + ROWS.replace("\n", "\n3\n", 1),
        "Scan 12 of 2026\n\n" + ROWS,
        "My point cloud\n" + ROWS,
        "% exported 1 2 3\n" + ROWS,
        "//X Y Z\n4\n" + ROWS,
        "X [m]  Y [m]  Z [m]\n-----  -----  -----\n" + ROWS,
        "sep=,\nSurvey,,\nx,y,z\nm,m,m\n" + CSV + ",,\n",
        "Easting (m),Northing (m),Height (m)\n" + CSV,
        "x,y,z,\n" + CSV.replace("\n", ",\n"),
        "x,y,z\n" + CSV.replace("\n", ",,\n"),
        ",x,y,z\n" + INDEXED,
        ROWS.replace("\n", " # checked\n"),
        ROWS.replace(" ", "\t", 3).replace(" ", "\t\t"),
        ROWS.replace("-", "\N{MINUS SIGN}"),
        ROWS.replace("3.75", "+0.375D+01"),
    ],
)
def test_text_as_people_save_it(text, read):
    cloud = read(text)
    assert_array_equal(cloud.xyz, XYZ, strict=True)
    assert not cloud.attributes


@settings(max_examples=120)
@given(
    xyz=st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), min_size=1, max_size=6),
    marks=st.sampled_from([" .", " ,", "\t.", "\t,", ",.", ";.", ";,", "|."]),
    cell=st.sampled_from(["{}", '"{}"', "{:>26}", " {} "]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\n# a note, 1 2 3\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([[], ["Höhenmodell"]]),
    header=st.booleans(),
    count=st.booleans(),
)
def test_every_combination_of_habits(
    read, xyz, marks, cell, ending, encoding, title, header, count
):
    delimiter, decimal = marks
    table = [["X", "Y", "Z"]] * header
    table += [[repr(value).replace(".", decimal) for value in point] for point in xyz]
    lines = [delimiter.join(map(cell.format, row)) for row in table]
    text = ending.join([*title, *[str(len(xyz))] * count, *lines, ""])
    assert read(text.encode(encoding)).xyz.tolist() == [list(point) for point in xyz]


@pytest.mark.parametrize(
    "header", ["z y x\n", "# z y x\n", "# columns: z, y, x\n", '"Z" "Y" "X"\n']
)
def test_a_header_sets_the_order(header, read):
    assert_array_equal(read(header + ROWS).xyz, XYZ[:, ::-1])


@pytest.mark.parametrize(
    "columns",
    [
        {"intensity": LEVELS},
        {"color": RGB},
        {"color": RGB / 255},
        {"normal": NORMALS},
        {"intensity": LEVELS, "color": RGB},
        {"intensity": RGB[:, :1], "color": RGB},
        {"color": RGB, "intensity": LEVELS},
        {"color": RGB, "alpha": np.full((4, 1), 255)},
        {"color": RGB, "normal": NORMALS},
        {"normal": NORMALS, "color": RGB},
        {"column_4": LEVELS, "column_5": LEVELS},
    ],
    ids=" ".join,
)
def test_unnamed_columns_follow_the_usual_layouts(columns, read):
    cloud = read(files.rows(np.hstack([XYZ, *columns.values()])))
    assert list(cloud.attributes) == list(columns)
    for name, values in columns.items():
        assert_array_equal(cloud[name], values.squeeze())


def test_labels_are_integers_and_other_columns_float64(read):
    cloud = read("x,y,z,Classification,tree_id,Intensity,Red,Green,Blue\n1,2,3,6.000,7,8,9,10,11\n")
    types = {name: values.dtype.name for name, values in cloud.attributes.items()}
    assert types == {
        "Classification": "int32",
        "tree_id": "int32",
        "Intensity": "float64",
        "color": "uint8",
    }


def test_columns_of_words_are_left_out_with_a_warning(read):
    with pytest.warns(VdbtoolWarning, match="not numbers: name, when"):
        cloud = read('name,x,y,z,when\n"Oak, old",1,2,3,2026-01-02 10:30\nP 2,4,5,6,today\n')
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("gap", ["", "nan", "NA", "#N/A", "#DIV/0!", "-1.#IND00", "-nan(ind)"])
def test_a_missing_value_is_nan_and_keeps_its_row(gap, read):
    assert_array_equal(read(f"x,y,z\n{gap},2,3\n4,5,6\n").xyz, [[np.nan, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("row", ["512,349.5;1;2.5", "512.349,5;1;2,5", "512\xa0349,5\t1\t2,5"])
def test_thousands_separators_before_a_decimal_mark(row, read):
    assert read(row).xyz.tolist() == [[512349.5, 1, 2.5]]


@pytest.mark.parametrize("text", ["x,y,z\n", "0\n"])
def test_no_points(text, read):
    assert len(read(text).xyz) == 0


@pytest.mark.parametrize(
    ("text", "message", "columns"),
    [
        (INDEXED, "numbers the rows", "_,x,y,z"),
        (SURVEYED, "numbers the rows", "_,x,y,z"),
        ("".join(f"P {row}" for row in ROWS.splitlines(True)), "holds text ('P')", "_,x,y,z"),
        ("X Y Z in metres\n" + ROWS, "names 5 columns, but the rows from line 2 have 3", "x,y,z"),
        ("x,y,z\n" + INDEXED, "names 3 columns, but the rows from line 2 have 4", "_,x,y,z"),
        (",0,1,2\n" + INDEXED, "no x, y, z (found 0, 1, 2)", "_,x,y,z"),
        ("lon,lat,alt\n" + CSV, "no x, y, z (found lon, lat, alt)", "x,y,z"),
    ],
)
def test_columns_settle_what_is_ambiguous(text, message, columns, read, refusal):
    assert message in refusal(text) and "--columns" in refusal(text)
    assert_array_equal(read(text, columns=columns).xyz, XYZ)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n" + ROWS, "line 1: expected 3 values, found 2"),
        ("1 oops 3\n" + ROWS, "line 1: y is 'oops', not a number"),
        ("x,y,z\n1m,2m,3m\n" + CSV, "line 2: x is '1m', not a number"),
        ("x,y,z\na,b,c\n", "line 2: x is 'a', not a number"),
        (ROWS + "\n# note\n1 2 3 4\n", "line 7: expected 3 values, found 4"),
        ("1.5;2.5;3.5\n1,234;5.5;6.5\n", "line 2: x is '1,234', not a number where '.' marks"),
        (CSV.replace(".", ","), "commas seem to mark both decimals and columns"),
        ("5\n" + ROWS, "5 points declared, 4 found"),
        ("3\n" + ROWS, "3 points declared, but more follow from line 5"),
        (ROWS + "1 " * 40_000, "line 5 is longer than the limit of 65,536 bytes"),
        ("1 " * 5000, "5,000 fields a point, over the limit of 4,096"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(text, message, refusal):
    assert message in refusal(text)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_numbers_hold_across_blocks(ending, refusal):
    """Over 3 MB, with a line end split between the first two blocks."""
    comments = ("#" * 63 + ending) * 16_000
    filler = "#" * (BLOCK_BYTES - 1 - len(comments) - len(ROWS.replace("\n", ending)))
    text = ROWS + comments + filler + "\n" + (ROWS + "\n") * 50 + comments * 2 + "1 2\n" + ROWS
    assert refusal(text.replace("\r\n", "\n").replace("\n", ending)).startswith("line 48,256: ")


def test_a_row_that_may_be_a_header_of_numbers_is_kept_with_a_warning(read):
    with pytest.warns(VdbtoolWarning, match="line 1 was read as a point"):
        assert_array_equal(read("0,1,2\n" + CSV).xyz, [[0, 1, 2], *XYZ])
