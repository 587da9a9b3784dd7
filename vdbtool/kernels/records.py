"""A run of fixed-size records in a file, which a back end reads and unpacks into columns."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from vdbtool.errors import VdbtoolError


class Column(NamedTuple):
    dtype: np.dtype  #: of a row, so a vector's has a shape
    offsets: tuple[int, ...]  #: of each number in a record


class RecordRun(NamedTuple):
    path: str
    offset: int
    length: int  #: in records
    size: int
    big_endian: bool
    columns: Mapping[str, Column]

    def read(self, rows: slice, buffer: np.ndarray) -> np.ndarray:
        """Fill the start of a byte ``buffer`` with some records. Threads may do so at once."""
        raw = buffer[: (rows.stop - rows.start) * self.size]
        with open(self.path, "rb") as file:
            file.seek(self.offset + rows.start * self.size, os.SEEK_SET)
            if file.readinto(raw.data) != len(raw):
                raise VdbtoolError(f"{self.path}: truncated while it was being read")
        return raw
