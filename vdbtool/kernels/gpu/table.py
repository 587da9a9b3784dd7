"""Launchers for ``cuda/table.cu``."""

from collections.abc import Mapping

import cupy
import numpy as np

from vdbtool.arrays import Array
from vdbtool.grid.layout import offset_of
from vdbtool.kernels.gpu.launch import address, launch, zeros


def to_doubles(values: Array) -> Array:
    if values.dtype != np.float32:
        return values.astype(np.float64, copy=False)
    doubles = cupy.empty(values.shape, np.float64)  # CuPy's own cast would flush denormals
    launch("table.widen", values.size, cupy.ascontiguousarray(values), values.size, doubles)
    return doubles


def interleave(columns: Mapping[str, Array], record: np.dtype) -> Array:
    count = len(next(iter(columns.values())))
    records = zeros(count * record.itemsize, np.uint8)
    for name, values in columns.items():
        if values.dtype != record[name] or values.shape != (count,):
            raise ValueError(f"the column {name!r} does not suit its field")
        source = address(values), values.strides[0], values.itemsize, count
        place = offset_of(record, name), record.itemsize
        launch("table.fill_field", count, *source, records, *place)
    return records
