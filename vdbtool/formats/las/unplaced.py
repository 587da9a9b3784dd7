"""Points whose position is not finite, for which LAS has only its withheld flag."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from vdbtool.errors import warn
from vdbtool.formats.table import Table, TableBatch, TableRows
from vdbtool.wording import counted


def withhold_unplaced(table: Table) -> Table:
    """A table on the host, with each such point flagged and moved onto the first finite one."""

    def survey(rows: TableRows) -> tuple[int, np.ndarray]:
        unplaced = _unplaced(rows["xyz"])
        return int(unplaced.sum()), rows["xyz"][np.flatnonzero(~unplaced)[:1]]

    surveys = list(table.map(["xyz"], survey))
    if not (count := sum(count for count, _ in surveys)):
        return table
    stand_in = next((first for _, first in surveys if len(first)), 0)
    warn(
        f"{table.source}: LAS holds only finite positions, so {counted(count, 'point')} with none "
        "kept a row by being flagged withheld, at the first finite point"
    )

    def read(batch: TableBatch, wanted: Collection[str]) -> TableRows:
        rows = dict(batch({"xyz", *(name for name in wanted if name in table.columns)}))
        unplaced = _unplaced(rows["xyz"])
        rows["xyz"] = np.where(unplaced[:, None], stand_in, rows["xyz"])
        rows["withheld"] = rows.get("withheld", np.zeros(len(unplaced), np.uint8)).copy()
        rows["withheld"][unplaced] = 1
        return {name: rows[name] for name in wanted}

    return replace(
        table,
        columns={**table.columns, "withheld": table.columns.get("withheld", np.dtype(np.uint8))},
        batches=lambda: (partial(read, batch) for batch in table.batches()),
    )


def _unplaced(xyz: np.ndarray) -> np.ndarray:
    return ~np.isfinite(xyz).all(axis=1)
