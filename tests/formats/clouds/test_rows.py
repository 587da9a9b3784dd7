from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import Dialect
from vdbtool.formats.text.lines import Block
from vdbtool.formats.text.rows import RowParser

NUMBERS = ["1", "-2", "+3", "40", "0.5", "0,5", "1e2", "nan", "-inf", '"7"', " 8", "9\t"]
ODD = ["", " ", "NA", "a", '"', '"a', '"1"2', "1 2", "0x10", "1_0", "300", "9007199254740993"]


def parser(marks, last_type="f8"):
    dtypes = [np.dtype(code) for code in ("f4", "f8", last_type)]
    return RowParser(Stream("rows", None, ExitStack()), Dialect(*marks), "abc", dtypes)


@settings(max_examples=500)
@given(
    marks=st.sampled_from([" .", " ,", "\t.", ",.", ";,"]),
    last_type=st.sampled_from(["f8", "u1", "i8"]),
    wanted=st.sampled_from(["abc", "ab", "bc"]),
    table=st.lists(
        st.lists(st.sampled_from(NUMBERS * 3 + ODD), min_size=2, max_size=4), min_size=1, max_size=2
    ),
    ending=st.sampled_from(["\n", "\r\n", " \n", "\n\n"]),
)
def test_the_quick_parser_agrees_with_the_slow_one_or_declines(
    marks, last_type, wanted, table, ending
):
    text = "".join(marks[0].join(row) + ending for row in table).encode()
    rows = parser(marks, last_type)
    if (columns := rows.quickly(text, wanted)) is not None:
        assert_equal(columns, rows.slowly(Block(text, 1), wanted))


@pytest.mark.parametrize("wanted", ["abc", "ab"])
@pytest.mark.parametrize(
    ("marks", "text"),
    [
        (" .", b"1.5 2 3 \n"),
        (" .", b"  1.5\t2   3 \r\n\r\n   \n"),
        (" ,", b"1,5 2 3\n"),
        (",.", b'"1.5", "2" ,"3"\r\n\r\n'),
        (",.", b"1.5,2,\n"),
        (",.", b",,\r\n1.5,2,3\r\n,,\r\n"),
        (";,", b"1,5 ; 2 ; 3\n"),
    ],
)
def test_ordinary_mess_stays_on_the_quick_path(marks, text, wanted):
    columns = parser(marks).quickly(text, wanted)
    assert (columns["a"].tolist(), columns["b"].tolist()) == ([1.5], [2])


def test_hexadecimal_is_not_a_number_on_either_path():
    assert parser(",.", "i8").quickly(b"1,2,0x10\n", "abc") is None


def test_quotes_mean_the_same_between_spaces_as_between_commas():
    assert Dialect().split('"a b"\t "1"2  3 ') == Dialect(",").split('"a b", "1"2,3')
