"""A table that can be read only once, put by in a temporary file so that writers can go over it."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vdbtool.arrays import starts_of
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.output import temporary_file, temporary_space
from vdbtool.progress import Advance

_IN_MEMORY = 1 << 25  # bytes


@contextmanager
def spooled_table(table: Table, folder: str | None, advance: Advance) -> Iterator[Table]:
    """The rows of a table on the host, counted. In the file, a batch is its columns end to end."""
    sizes = np.array([dtype.itemsize for dtype in table.columns.values()])
    bytes_before = dict(zip(table.columns, starts_of(sizes).tolist(), strict=False))
    stored: list[tuple[int, int]] = []  # each batch's offset and rows
    lock = threading.Lock()

    def contiguous(rows: TableRows) -> list[np.ndarray]:
        return [np.ascontiguousarray(rows[n], dtype.base) for n, dtype in table.columns.items()]

    def read(offset: int, count: int, wanted: Collection[str]) -> TableRows:
        rows = {name: np.empty(count, table.columns[name]) for name in wanted}
        with lock:
            for name, column in rows.items():
                file.seek(offset + count * bytes_before[name])
                file.readinto(column.data)
        return rows

    def batches() -> Iterator[TableBatch]:
        return (partial(read, offset, count) for offset, count in stored)

    file: Any
    with temporary_file(folder, _IN_MEMORY) as file:
        for columns in table.map(table.columns, contiguous):
            stored.append((file.tell(), len(columns[0])))
            with temporary_space(folder):
                for column in columns:
                    file.write(column.data)
                file.flush()
            advance(len(columns[0]))
        yield replace(table, count=sum(count for _, count in stored), batches=batches)
