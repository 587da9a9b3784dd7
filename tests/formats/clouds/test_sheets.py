"""Tables as people keep them: marks in cells, quoted line breaks, totals, remarks, wide numbers."""

import os
import threading
import warnings

import numpy as np
import pytest

import vdbtool
from vdbtool import VdbtoolError, VdbtoolWarning
from vdbtool.formats.stream import BLOCK_BYTES

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*not numbers")
TWO = [[1, 2, 3], [4, 5, 6]]
MANY = BLOCK_BYTES // 8 + 1000  # rows of eight bytes that pass the first block


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("name,x,y,z\nMH #4,1,2,3\nMH #5,4,5,6\n", None),
        ("Point #;x;y;z\nA // b;1;2;3 # was 7;8\nB;4;5;6\n", None),
        ('name x y z\n"MH #4" 1 2 3 # a b c d\nB 4 5 6\n', None),
        ("MH #4,1,2,3\nB,4,5,6\n", "_,x,y,z"),
        ("x y z hex i\n1 2 3 #ff0000 7\n4 5 6 #00ff00 8\n", None),
        ("2 # the number of points\n1 2 3 # 7 8\n4 5 6 # 9 10\n", None),
        ("x,y,z # metres, local\n1,2,3 # was 7,8,9\n4,5,6\n", None),
        ('x,y,z,note\n1,2,3,"a\r\n7,b\n\n# ""c"""\n4,5,6,d\n', None),
        ('x,y,z,note\n1,2,3,"\n4,5,6,8"\n', None),
        ("x,y,z,kind\n1,2,3,average\n4,5,6,average\n", None),
        ('x,y,z,note\n1,2,3,"\n4,5,6,"\n', None),
        ('x,y,z,note\n1,2,3,6" pipe\n4,5,6,8"\n', None),
        ('# a "b\n1 2 3 # 6 "\n4 5 6\n# c"\n', None),
        ("x y z note\n1 2 3 big oak 2\n4 5 6\n", None),
        ("x,y,z\n1,2,3\n4,5,6,moved, twice\n", None),
        ("9 1 2 3 0 1\n8 4 5 6 0 1 2 3\n", "_,x,y,z"),
    ],
)
def test_the_two_points(read, text, columns):
    assert read(text, columns=columns).xyz.tolist() == TWO


def test_a_header_with_no_rows_gets_no_warning(read):
    with warnings.catch_warnings(action="error"):
        assert len(read("x,y,z,heat\n").xyz) == 0


def test_a_column_after_a_cell_with_a_mark_is_kept(read):
    assert read("x,y,z,name,i\n1,2,3,MH #4,7\n4,5,6,MH #5,8\n")["i"].tolist() == [7, 8]


@pytest.mark.parametrize(
    ("text", "columns"),
    [("A 1 2 3\nMH 4 4 5 6\nB 7 8 9\n", "_,x,y,z"), ("x y z\n1 2 3\n4 5 67 8 9\n7 8 9\n", None)],
)
def test_a_row_that_is_shifted_or_joined_to_another_is_no_remark(refusal, text, columns):
    assert "found 5" in refusal(text, columns=columns)


def test_comments_that_fit_the_header_are_counted_wherever_they_are(read):
    text = "name,x,y,z\n#1,1,2,3\n# a, b, c, d\n" + "a,4,5,6\n" * MANY + "#2,1,2,3\n"
    with pytest.warns(VdbtoolWarning, match=r"2 lines \(from line 2\).*no_comments"):
        assert len(read(text).xyz) == MANY
    assert len(read(text.replace("# a, b, c, d\n", ""), no_comments=True).xyz) == MANY + 2


@pytest.mark.parametrize("shift", range(0, 24, 5))
def test_a_quoted_cell_may_span_two_blocks_and_lines_keep_their_numbers(read, refusal, shift):
    count = (BLOCK_BYTES - 32) // 8
    text = f"x,y,z,n{'o' * shift}\n" + "1,2,3,a\n" * count + '4,5,6,"a\n7,8,9,b\n7,8,9,c"\n'
    with pytest.warns(VdbtoolWarning, match=f"line {count + 2:,}: .* over 2 lines of numbers"):
        assert read(text).xyz[count - 1 :].tolist() == TWO
        assert f"line {count + 5:,}: expected" in refusal(text + "1,2\n")


def test_stray_quotes_do_not_swallow_many_rows(refusal):
    text = 'x,y,z,note\n1,2,3,"big oak\n' + "4,5,6,a\n" * 50 + '7,8,9,pipe 12"\n'
    assert "line 2: a quoted cell goes on over 51 lines" in refusal(text)


@pytest.mark.parametrize("rows", [1, MANY])
def test_numbers_after_the_columns_that_were_named_may_be_ragged(read, rows):
    with pytest.warns(VdbtoolWarning, match="differ in length"):
        cloud = read("1,2,3\n" * 2 * rows + "4,5,6,7,8\n", columns="x,y,z")
    assert cloud.xyz[-2:].tolist() == TWO


@pytest.mark.parametrize("rows", ["a,1,2,3\nSUM,4,5,6\n", "a,1,2,3\nSubtotal,4,5,6\nb,1,1,1\n"])
def test_a_row_that_may_be_totals_is_kept_and_named(read, rows):
    with pytest.warns(VdbtoolWarning, match="line 3 was read as a point; remove it if"):
        assert read("name,x,y,z\n" + rows).xyz[:2].tolist() == TWO


def test_degrees_are_known_by_name_or_by_their_spread(tmp_path):
    rows = "".join(f"{9 + n / 1e4},{49 + n / 1e4},{300 + n}\n" for n in range(12))
    for text, columns in ((rows, None), ("lon,lat,h\n9,49,300\n", "x,y,z")):
        (tmp_path / "a.csv").write_text(text)
        with pytest.warns(VdbtoolWarning, match="seem to be degrees"):
            vdbtool.build(vdbtool.read_points(tmp_path / "a.csv", columns=columns), 1)


def test_a_point_called_v_does_not_make_an_obj(read):
    assert read("v 1 2 3\ng 4 5 6\n", "a.txt", columns="_,x,y,z").xyz.tolist() == TWO


@pytest.mark.parametrize(
    "row",
    [
        "Total,5,7,9",
        "TOTAL:,,,9",
        '"Grand Total",5,7,9\n\n',
        "Mean,2,3,4\nMax,4,5,6",
        ",5,7,9,Total",
    ],
)
def test_a_row_of_totals_is_left_out(read, row):
    with pytest.warns(VdbtoolWarning, match="line [45], which is a row of totals"):
        assert read(f"name,x,y,z\na,1,2,3\nTotal station,4,5,6\n{row}").xyz.tolist() == TWO


def test_totals_with_no_label_are_refused_and_a_chance_sum_is_not(read, refusal):
    assert "sums of the rows above" in refusal("10.5,20,1\n11,21,2\n12,22,3\n33.5,63,6\n")
    assert len(read("1,0,0\n0,1,0\n0,0,1\n1,1,1\n").xyz) == 4


@pytest.mark.parametrize("at", [0, 1])
def test_a_control_byte_is_shown_even_in_the_first_row(refusal, at):
    rows = ["1.5 2.5 3.5\n"] * 9
    rows[at] = "1.5\0002.5\0003.5\n"
    assert f"line {at + 1}: it holds the control byte '\\x00'" in refusal("".join(rows))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("name", "cell", "dtype", "value"),
    [
        ("label", "", "float64", np.nan),
        ("label", "2.5", "float64", 2.5),
        ("label", "4000000000", "float64", 4e9),
        ("label", "9007199254740993", "int64", 2**53 + 1),
        ("stamp", "-1700000000123456789", "int64", -1700000000123456789),
        ("stamp", "18446744073709551615", "uint64", 2**64 - 1),
    ],
)
def test_a_column_has_one_type_wherever_its_odd_cell_is(tmp_path, late, name, cell, dtype, value):
    rows = ["1,2,3,7\n" * MANY, f"4,5,6,{cell}\n"]
    (tmp_path / "a.csv").write_text(f"x,y,z,{name}\n" + "".join(rows if late else rows[::-1]))
    found = vdbtool.read_points(tmp_path / "a.csv").attributes[name]
    assert (found.dtype, found[1]) == (dtype, 7)
    np.testing.assert_equal(found[-late].item(), value)


def test_a_pipe_that_would_have_to_be_read_again_says_so(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    text = "x,y,z,label\n" + "1,2,3,7\n" * MANY + "4,5,6,\n"
    threading.Thread(target=pipe.write_text, args=(text,), daemon=True).start()
    with pytest.raises(
        VdbtoolError, match="label is '', which int32 cannot hold; save it as a file"
    ):
        vdbtool.read_points(pipe)


def test_whole_numbers_that_must_be_rounded_are_named(read):
    with pytest.warns(VdbtoolWarning, match="whole numbers of t are rounded"):
        assert np.isnan(read("x,y,z,t\n1,2,3,9007199254740993\n4,5,6,\n")["t"][1])


def test_a_code_page_is_named_or_asked_for(read):
    content = "x;y;z;Höhe\n1;2;3;4\n".encode("cp850")
    assert read(content, text_encoding="cp850")["Höhe"].tolist() == [4]
    marked = content.decode("cp850").encode("utf-8-sig")
    assert list(read(marked, text_encoding="cp850").attributes) == ["Höhe"]
    with pytest.warns(VdbtoolWarning, match="text_encoding="):
        assert read(content).xyz.tolist() == TWO[:1]
    with pytest.raises(VdbtoolError, match="unknown text encoding 'hex'"):
        read(content, text_encoding="hex")


def test_commas_that_may_mark_thousands(read):
    with pytest.warns(VdbtoolWarning, match="1,512 .* could mark thousands"):
        read("1,512\t2,003\t10\n999\t2,004\t11\n")
    for certain in ("1,512;2,003;10\n", "0,512\t2,003\t10\n", "1,512 2,003 1,100\n"):
        assert read(certain).xyz[0, 1] == 2.003


def test_the_position_is_the_three_names_that_are_written_alike(read):
    for header, other in (("X,Y,Z,y", "y"), ("x,y,z,Y", "Y")):
        cloud = read(f"{header}\n1,2,3,9\n")
        assert (cloud.xyz.tolist(), cloud[other].tolist()) == (TWO[:1], [9])


def test_numbers_of_rows_columns_and_points_are_not_taken_for_x(read, refusal):
    random = np.random.default_rng(0)
    pixels, xyz = np.indices((6, 8)).reshape(2, -1).T, random.normal(size=(48, 3)) * 9

    def text(*columns):
        return "\n".join(" ".join(map(str, row)) for row in np.hstack(columns))

    assert "--columns _,_,x,y,z,intensity or" in refusal(text(pixels, xyz, xyz[:, :1]))
    assert "--columns _,x,y,z" in refusal(text(np.arange(48)[:, None] // 3, xyz))
    assert len(read(text(pixels + 500_000, xyz)).xyz) == 48
    normals = xyz / np.linalg.norm(xyz, axis=1, keepdims=True)
    assert (read(text(pixels, xyz[:, :1], normals)).xyz[:, :2] == pixels).all()
