"""NPZ: an array for each column, in its own type. Each is streamed into the archive in turn."""

import zipfile
from typing import BinaryIO

import numpy as np

from vdbtool.export.table import Table, ascii_word, free_name, seekable


def write(file: BinaryIO, table: Table) -> None:
    names = ["x", "y", "z"]  # a reader would take arrays of these names for positions
    with seekable(file) as out, zipfile.ZipFile(out, "w") as archive:
        for column, dtype in table.columns.items():
            names.append(free_name(column, names, ascii_word))
            shape = (table.count, *dtype.shape)
            header = {"descr": dtype.base.str, "fortran_order": False, "shape": shape}
            with archive.open(zipfile.ZipInfo(f"{names[-1]}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for batch in table.batches([column]):
                    member.write(batch[column].tobytes())
