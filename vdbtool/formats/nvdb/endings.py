"""Keep a NanoVDB grid out of a file whose name promises something else."""

import os

from vdbtool.errors import UsageError
from vdbtool.output import StrPath

_REMEDIES = {
    **{
        ending: f"end the name with .nvdb, and make the {ending} from that with vdbtool export"
        for ending in (".vdb", ".ply", ".las", ".laz", ".csv", ".npz")
    },
    **dict.fromkeys((".pcd", ".xyz", ".pts", ".npy"), "end the name with .nvdb"),
    **dict.fromkeys((".gz", ".zip"), "end the name with .nvdb, and compress it with `codec='zip'`"),
    ".png": "end the name with .nvdb, and draw that with vdbtool render",
}


def check_grid_ending(path: StrPath) -> None:
    if remedy := _REMEDIES.get(os.path.splitext(path)[1].lower()):
        raise UsageError(f"{path}: the grid is written as NanoVDB", f"{remedy}")
