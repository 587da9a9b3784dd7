"""Arrow's CSV parser, for blocks of regular rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from pyarrow import csv

from vdbtool.clouds.dialect import Dialect


def read_columns(
    text: bytes, dialect: Dialect, width: int, types: Mapping[int, np.dtype]
) -> dict[int, np.ndarray] | None:
    """The numbered columns, or None unless every row has ``width`` cells and these are numbers."""
    if dialect.delimiter == " " and len(types) < width and _has_empty_cells(text):
        return None
    arrow_types = {str(index): pa.type_for_alias(dtype.name) for index, dtype in types.items()}
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(
                column_names=[str(index) for index in range(width)],
                use_threads=False,
                block_size=len(text) + 1,
            ),
            csv.ParseOptions(delimiter=dialect.delimiter),
            csv.ConvertOptions(
                column_types=arrow_types,
                include_columns=list(arrow_types),
                null_values=[],
                decimal_point=dialect.decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return {index: _to_numpy(table[str(index)], dtype) for index, dtype in types.items()}


def _has_empty_cells(text: bytes) -> bool:
    """Whether padding could pass for a skipped column, and so hide a short or shifted row."""
    codes = np.frombuffer(text, np.uint8)
    gap, space = codes <= ord(" "), codes == ord(" ")
    doubled = (space[1:] & gap[:-1]).any() or (space[:-1] & gap[1:]).any()
    return bool(doubled) or text.startswith(b" ") or b"\t" in text


def _to_numpy(column: pa.ChunkedArray, dtype: np.dtype) -> np.ndarray:
    """By way of the buffers, because Arrow's own conversion imports pandas if it is installed."""
    parts = [np.frombuffer(c.buffers()[1], dtype, len(c)) for c in column.chunks if len(c)]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])
