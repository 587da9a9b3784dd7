import numpy as np

from vdbtool.arrays import unpack_bits
from vdbtool.kernels.device import CPU
from vdbtool.ops.conditions import compile_condition, mark_rows
from vdbtool.ops.expression import parse_condition
from vdbtool.ops.intervals import Interval, settle

ROWS, STEPS = 64, 8
NUMBERS = ["0", "1", "-3", "7", "0.5", "-2.5", "16", "1e308", "1e999", str(2**63 - 1)]


def random_number(rng, depth):
    if not depth:
        return rng.choice(["i", "x", "v", "w", rng.choice(NUMBERS)])
    a, b = (random_number(rng, rng.integers(depth)) for _ in range(2))
    return rng.choice([*(f"({a} {op} {b})" for op in "+-*/%"), f"abs({a})", f"(-{a})"])


def random_condition(rng, depth=1):
    a, b = (random_number(rng, rng.integers(4)) for _ in range(2))
    tests = [f"{a} {op} {b}" for op in ("<", "<=", ">", ">=", "==", "!=")]
    test = rng.choice([*tests, f"{a} in (0, 1, 7)", f"isnan({a})"])
    joint = rng.choice(["and", "or", "and not"])
    return f"{test} {joint} ({random_condition(rng, 0)})" if depth and rng.random() < 0.4 else test


def outcomes(text, columns):
    """What is settled of each row, and the outcome at each of its steps."""
    term = parse_condition(text)
    program = compile_condition(term, {name: c.dtype for name, c in columns.items()})
    ranges = {name: Interval(c[:, 0], c[:, -1]) for name, c in columns.items()}
    flat = {name: c.ravel() for name, c in columns.items()}
    passed = unpack_bits(mark_rows(term, flat, ROWS * STEPS, CPU)).reshape(ROWS, STEPS)
    return *settle(program, ranges, ROWS), passed


def some_columns(rng):
    i = rng.integers(-20, 20, (ROWS, 1)) + np.arange(STEPS)
    v = rng.choice(np.float32([0, -0.0, 0.1, -3, 7, np.nan, np.inf, -np.inf, 3e38]), (ROWS, 1))
    w = rng.choice([0, 5, -1, 2**62, -(2**63), 2**63 - 1], (ROWS, 1))
    return {"i": i, "x": i[::-1] * 0.5, "v": v.repeat(STEPS, 1), "w": w.repeat(STEPS, 1)}


def test_what_is_settled_is_true_at_every_step_and_single_numbers_are_always_settled():
    rng = np.random.default_rng(0)
    columns, settled = some_columns(rng), []
    singles = {name: column[:, :1].repeat(STEPS, 1) for name, column in columns.items()}
    for text in ["1 / (x * 0) > 0", *(random_condition(rng) for _ in range(200))]:
        must, may, passed = outcomes(text, columns)
        assert passed[must].all(), text
        assert not passed[~may].any(), text
        settled.append(must | ~may)
        must, may, passed = outcomes(text, singles)
        assert must.tolist() == may.tolist() == passed[:, 0].tolist(), text
    assert np.mean(settled) > 0.6
