"""What a command from grid to grid asks for. It imports nothing that is slow, for ``--help``."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from vdbtool.grid.buffer import GridBuffer


class GridTask(NamedTuple):
    """An operation and its input files."""

    work: Callable[..., "GridBuffer"]  #: takes each file's grid, and then a back end
    paths: Sequence[str]
    has_progress: bool = False  #: whether ``work`` also takes ``advance=``
    reach: int = 0  #: by how many voxels the result may grow on each side
    factor: int = 1  #: by how many times it may grow along each axis
