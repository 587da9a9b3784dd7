"""Where a grid goes."""

import os
import shutil
from dataclasses import dataclass
from typing import BinaryIO

from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.writer import check_grid_ending, write_grid
from vdbtool.formats.stream import plain_name
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec
from vdbtool.jobs.out_of_core.spill import check_room, default_parent
from vdbtool.output import is_file, open_output
from vdbtool.progress import Progress

REMEDY = "make room, or use a larger voxel size"
_ELSEWHERE = "make room, or choose another disk with --temp-dir"


@dataclass(frozen=True)
class Destination:
    path: str
    codec: Codec = Codec.NONE
    checksum: bool = False
    temp_dir: str | None = None

    def __post_init__(self) -> None:
        check_grid_ending(self.path)
        if self.temp_dir is not None and not os.path.isdir(self.temp_dir):
            raise VdbtoolError(f"{self.temp_dir}: no such folder", "create it first")

    @property
    def spill_parent(self) -> str:
        return self.temp_dir or default_parent(self.path)

    @property
    def in_place(self) -> bool:
        """Whether the grid's parts can be written straight into the file, in any order."""
        return is_file(self.path) and self.codec == Codec.NONE and not self.checksum

    def free_bytes(self) -> int:
        """On the disk where the grid is put together."""
        folder = default_parent(self.path) if self.in_place else self.spill_parent
        return shutil.disk_usage(folder).free

    def check_room(self, grid_bytes: int, spill_bytes: int = 0, what: str = "the grid") -> None:
        """Refuse a grid that the disk cannot hold. A compressed one's size cannot be known."""
        folder = self.spill_parent
        if is_file(self.path) and self.codec == Codec.NONE:
            beside = default_parent(self.path)
            check_room(beside, grid_bytes, f"{self.path}: {what}", REMEDY)
            if spill_bytes and os.stat(beside).st_dev == os.stat(folder).st_dev:
                both = f"{self.path}: {what} and a temporary copy"
                check_room(folder, grid_bytes + spill_bytes, both, _ELSEWHERE)
        if spill_bytes:
            check_room(folder, spill_bytes, f"{folder}: a temporary copy of {what}", _ELSEWHERE)

    def save(self, grid: GridBuffer, progress: Progress) -> None:
        self.check_room(len(grid.data))
        with open_output(self.path) as file:
            self.write(file, grid, progress, self.temp_dir)

    def write(
        self, file: BinaryIO, grid: GridBuffer, progress: Progress, temp_dir: str | None
    ) -> None:
        """Write a finished grid from start to end, as the rest of the job."""
        progress.stage(1.0, len(grid.data) * (1 + self.checksum))
        codec, checksum, advance = self.codec, self.checksum, progress.advance
        write_grid(file, grid, codec=codec, checksum=checksum, advance=advance, temp_dir=temp_dir)
        advance(len(grid.data))


def default_output(path: str) -> str:
    """``scan.nvdb`` for ``dir/scan.ply.gz`` or a folder ``scan``, and stdout for stdin."""
    if path == "-":
        return "-"
    name = os.path.basename(os.path.abspath(path))
    if not os.path.isdir(path):
        name = os.path.splitext(plain_name(name))[0]
    return f"{name.removesuffix('.copc')}.nvdb"
