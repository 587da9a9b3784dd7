"""Arrow's CSV parser, for blocks of regular rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyarrow import csv

from vdbtool.formats.text.dialect import MISSING, Dialect


def read_columns(
    dialect: Dialect, types: Mapping[int, np.dtype], width: int, spare: int, text: bytes
) -> dict[int, np.ndarray] | None:
    """The numbered columns, or None unless each row is ``width`` cells and ``spare`` empty ones."""
    spaced = dialect.delimiter == " "
    if spaced and len(types) < width and _has_empty_cells(text):
        return None
    if any(dtype.kind != "f" for dtype in types.values()) and b"0x" in text.lower():
        as_floats = dict.fromkeys(types, np.dtype(np.float64))
        if read_columns(dialect, as_floats, width, spare, text) is None:
            return None  # as an integer, Arrow would take it for hexadecimal
    arrow_types = {str(index): pa.type_for_alias(dtype.name) for index, dtype in types.items()}
    arrow_types |= {str(width + index): pa.null() for index in range(spare)}
    try:
        reader = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(
                column_names=[str(index) for index in range(width + spare)],
                use_threads=False,
                block_size=len(text) + 1,
            ),
            csv.ParseOptions(delimiter=dialect.delimiter),
            csv.ConvertOptions(
                column_types=arrow_types,
                include_columns=list(arrow_types),
                null_values=[] if spaced else list(MISSING),
                decimal_point=dialect.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = {index: reader[str(index)] for index in types}
    if b'"' in text and reader.num_rows != _count_rows(text):
        return None  # an unclosed quote swallows the lines after it
    gaps = [column.null_count and types[index].kind for index, column in columns.items()]
    if all(gaps) or "i" in gaps or "u" in gaps:  # perhaps a blank row; an integer has no NaN
        return None
    return {index: _to_numpy(column, types[index]) for index, column in columns.items()}


def _has_empty_cells(text: bytes) -> bool:
    """Whether padding could pass for a skipped column, and so hide a short or shifted row."""
    codes = np.frombuffer(text, np.uint8)
    gap, space = codes <= ord(" "), codes == ord(" ")
    doubled = (space[1:] & gap[:-1]).any() or (space[:-1] & gap[1:]).any()
    return bool(doubled) or text.startswith(b" ") or b"\t" in text


def _count_rows(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    ends = (codes == ord("\n")) | (codes == ord("\r"))
    return int(np.count_nonzero(ends[1:] > ends[:-1]))


def _to_numpy(column: pa.ChunkedArray, dtype: np.dtype) -> np.ndarray:
    """By way of the buffers, because Arrow's own conversion imports pandas if it is installed."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not len(array):
        return np.empty(0, dtype)
    validity, data = array.buffers()
    values = np.frombuffer(data, dtype, len(array))
    if not array.null_count:
        return values
    present = np.unpackbits(np.frombuffer(validity, np.uint8), count=len(array), bitorder="little")
    return np.where(present, values, np.nan)
