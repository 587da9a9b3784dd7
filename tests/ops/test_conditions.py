import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vdbtool.arrays import to_host, unpack_bits
from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.ops.conditions import choose_rows, parse_box
from vdbtool.ops.expression import parse_condition

N = 700


def _columns():
    rng = np.random.default_rng(1)
    columns = {code: rng.integers(-9, 9, N).astype(code) for code in "i1 i2 i4 i8 u1 u2 u4".split()}
    columns["u8"] = rng.integers(0, 9, N).astype("u8") + np.uint64(2**60)
    for code in ("f4", "f8"):
        columns[code] = (rng.integers(-30, 30, N) / 10).astype(code)
        columns[code][rng.integers(0, N, 30)] = np.repeat([np.nan, np.inf, -np.inf], 10)
    return columns | {"odd name": columns["i1"], "größe": columns["f8"], "flag": columns["i1"] > 0}


COLUMNS = _columns()
WIDE = {k: v if v.dtype.kind == "f" else v.astype(np.int64) for k, v in COLUMNS.items()}


def chosen(text, backend, count=N):
    columns = {name: backend.asarray(column[:count]) for name, column in COLUMNS.items()}
    found = choose_rows(parse_condition(text), columns, count, backend)
    flags = unpack_bits(to_host(found.masks)).ravel()
    assert found.total == flags.sum() == flags[:count].sum()
    return flags[:count]


def by_numpy(text):
    with np.errstate(all="ignore"):
        return np.broadcast_to(eval(text, {"np": np}, WIDE), N)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("f4 == 0.1", None),
        ("f8 == 0.1", None),
        ("f4 == f8", None),
        ("f4 * 3 + 0.1 <= 1", None),
        ("f4 < 1e300", None),
        ("u1 + u1 > 300", None),
        ("u4 - u2 < i1", None),
        ("u8 == 1152921504606846979", None),
        ("u8 - 1152921504606846976 > 4", None),
        ("i4 % -4 == -1", None),
        ("i4 % i2 == 0", None),
        ("f8 % -0.7 < -0.3", None),
        ("1 / (f8 % -1) < -99", None),
        ("i2 / i4 >= 0.5", None),
        ("abs(-i8) > abs(f8 - 1)", None),
        ("2 - f8 > +i1", None),
        ("i1 < 2.5", None),
        ("i8 < 99999999999999999999", "i8 == i8"),
        ("-1 < f8 <= 2 != i1", "(f8 > -1) & (f8 <= 2) & (i1 != 2)"),
        ("not f8 > 0", "~(f8 > 0)"),
        ("not i1", "i1 == 0"),
        ("flag and f4 or isnan(f8)", "(flag > 0) & (f4 != 0) | np.isnan(f8)"),
        ("i1 in (5, -2, 3, 5)", "np.isin(i1, [5, -2, 3])"),
        ("i1 not in [2.0, 2.5]", "i1 != 2"),
        ("i1 in (2)", "i1 == 2"),
        ("i1 not in ()", "i1 == i1"),
        ("f4 in (0.1, -0.0, 3)", "(f4 == 0.1) | (f4 == 0)"),
        ("(i1 > 0) + (i2 > 0) == True", "(i1 > 0) ^ (i2 > 0)"),
        (' col("odd name") > größe\n and True', "i1 > f8"),
    ],
)
def test_a_condition_chooses_what_numpy_does(backend, text, plain):
    expected = by_numpy(plain or text)
    assert expected.any()
    assert np.array_equal(chosen(text, backend), expected)


def _combine(parts):
    operation = st.tuples(parts, st.sampled_from("+-*/%"), parts).map(" ".join).map("({})".format)
    return operation | parts.map("abs({})".format) | parts.map("(-{})".format)


SUMS = st.recursive(
    st.sampled_from(["f8", "(i2 + 0.0)", "np.float64(1.5)"]), _combine, max_leaves=9
)


@settings(max_examples=40)
@given(SUMS, st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]), SUMS)
def test_any_arithmetic_rounds_as_numpy_does(backend, left, comparison, right):
    text = f"{left} {comparison} {right}"
    assert np.array_equal(chosen(text.replace("np.float64", ""), backend), by_numpy(text))


@pytest.mark.parametrize("count", [0, 1, 31, 33, 127, 128, 129, 511, 512, 513])
def test_no_bit_is_set_after_the_last_row(backend, count):
    assert chosen("i1 < 99", backend, count).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("z > 1 and and x", "cannot be read at character 11 (and x)"),
        ("z >", "cannot be read at its end"),
        ("größe > 1 and x.y", "at character 15 (x.y)"),
        ("(z > 1", "a bracket is not closed at character 1"),
        ("z = 1", "at character 3 (= 1); write == to compare"),
        ("z > 1 && x < 2", "write and, or, not and in"),
        ("(z > 1) & (x < 2)", "unknown operator at character 9 (& (x < 2)); write and, or"),
        ("z ** 2 > 1", "x * x"),
        ("z is 1", "write == to compare"),
        ("class == 2", "as col('class')"),
        ("c == 2 or 6", "a number is not a condition at character 11 (6); to allow several"),
        ("c == 'ground'", "text is not a number"),
        ("c in (1, z)", "only numbers may follow in at character 10"),
        ("__import__('os').getpid()", "cannot be read at character 1"),
        ("abs(x, y)", "cannot be read at character 1"),
        ("z > 1, x < 2", "cannot be read"),
        ("z > 1 # and x", "at character 7 (# and x)"),
        ("z\0", "cannot be read"),
        ("-" * 200 + "z", "nested too deeply"),
        ("isnan(" * 40 + "z" + ")" * 40, "nested too deeply"),
        ("z" * 100_001, "limit of 100,000"),
    ],
    ids=lambda value: value[:20].replace("\0", "0"),
)
def test_a_fault_is_pointed_at(text, message):
    with pytest.raises(UsageError) as caught:
        parse_condition(text)
    assert message in str(caught.value)


def test_the_deepest_stack_works_and_a_deeper_one_is_refused(backend):
    def nested(depth):
        return "abs(i1) - (" * depth + "-i2" + ")" * depth + " > 0"

    assert np.array_equal(chosen(nested(16), backend), by_numpy(nested(16)))
    with pytest.raises(UsageError, match="nested too deeply"):
        chosen(nested(17), backend)


def test_a_number_past_int64_is_refused(backend):
    column = backend.asarray(np.array([1, 2**63], np.uint64))
    with pytest.raises(VdbtoolError, match="id holds 9223372036854775808"):
        choose_rows(parse_condition("id > 0"), {"id": column}, 2, backend)


def test_a_box_is_text_numbers_or_corners():
    box = (0, 1, -np.inf), (3, 4, 5)
    assert parse_box("0,1,-inf, 3,4,5") == parse_box(box) == parse_box(np.ravel(box)) == box
    for bad in (
        "1,2,3",
        "a,b,c,d",
        "0,0,nan,1",
        "0,5,1,4",
        3,
        [[1, 2], [3]],
        [[-2, -1], [0, 1], [1, 2]],
    ):
        with pytest.raises(UsageError, match="`crop=`"):
            parse_box(bad)
