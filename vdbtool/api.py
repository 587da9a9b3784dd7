"""The ``Grid`` that the public API gives and takes."""

from vdbtool.arrays import on_gpu
from vdbtool.errors import UsageError
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec, label
from vdbtool.grid.reader import read_grid
from vdbtool.grid.writer import write_grid
from vdbtool.kernels.device import select
from vdbtool.output import StrPath, open_output


class Grid:
    """A NanoVDB grid on the host or on a GPU, from ``build`` or ``load``. It never changes."""

    def __init__(self, buffer: GridBuffer) -> None:
        self._buffer = buffer

    def __repr__(self) -> str:
        return f"<Grid {self.name!r}: {self.type}, {self.active_voxels:,} voxels, on {self.device}>"

    @property
    def name(self) -> str:
        return self._buffer.name

    @property
    def type(self) -> str:
        """``points``, ``index``, ``float``, or another of NanoVDB's types."""
        return label(self._buffer.grid_type)

    @property
    def active_voxels(self) -> int:
        return int(self._buffer.header["active_voxels"])

    @property
    def device(self) -> str:
        data = self._buffer.data
        return f"cuda:{data.device.id}" if on_gpu(data) else "cpu"

    def to(self, device: str) -> "Grid":
        """This grid on ``cpu``, ``cuda`` or ``cuda:N``."""
        backend = select(device, like=self._buffer.data)
        with backend.active():
            return Grid(GridBuffer(backend.asarray(self._buffer.data), self._buffer.source))

    def save(self, path: StrPath, *, codec: str = "none", checksum: bool = False) -> None:
        """Write a ``.nvdb`` file, whole or not at all. ``codec`` is none, zip or blosc."""
        if codec.upper() not in Codec.__members__:
            raise UsageError(f"unknown codec {codec!r}; use none, zip or blosc")
        with open_output(path) as file:
            write_grid(file, self._buffer, codec=Codec[codec.upper()], checksum=checksum)


def load(path: StrPath, *, grid: str | None = None, device: str = "cpu") -> Grid:
    """Open a ``.nvdb`` file. ``grid`` names one grid of a file that has several."""
    return Grid(read_grid(path, grid)).to(device)
