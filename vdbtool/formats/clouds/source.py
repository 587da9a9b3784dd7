"""What every point reader offers: a description of the file, then its points in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

CHUNK_POINTS = 1 << 20


@dataclass(frozen=True)
class Chunk:
    """Consecutive points, in native byte order. The arrays may be strided or read-only views.

    ``xyz`` is (n, 3) float32 or float64, with non-finite points still in place. An attribute is
    (n,), except ``color`` and ``normal``, which are (n, 3).
    """

    xyz: np.ndarray
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Records:
    """Fixed-size records in a plain file, which can be copied as they are and unpacked elsewhere.

    ``columns`` maps ``position`` and attribute names to the byte offset of each component in a
    record. A column is listed only if its stored type is the type that the source reports, so
    unpacking moves bytes (reversing each scalar if ``big_endian``) and converts nothing.
    ``position`` is always listed, and the file is known to hold all ``count`` records.
    """

    path: Path
    offset: int
    count: int
    size: int
    big_endian: bool
    columns: Mapping[str, tuple[int, ...]]


class Source(ABC):
    """An open point file whose header has been read. Its chunks can be read once."""

    name: str  #: what messages call it
    format: str  #: such as "ply" or "laz"
    position_dtype: np.dtype  #: float32 or float64
    attributes: Mapping[str, np.dtype]  #: in file order; ``color`` and ``normal`` have shape (3,)
    count: int | None = None  #: only where the file's size bears it out, so safe to allocate for
    crs: str | None = None  #: the coordinate system, as WKT or "EPSG:n"
    records: Records | None = None

    @abstractmethod
    def chunks(
        self, wanted: Collection[str] | None = None, size: int = CHUNK_POINTS
    ) -> Iterator[Chunk]:
        """Yield at most ``size`` points at a time, with the ``wanted`` attributes (None: all)."""
