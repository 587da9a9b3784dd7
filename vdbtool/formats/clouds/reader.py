"""What a format's module hands over: the file's own fields, under the file's own names."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType

import numpy as np

from vdbtool.arrays import DTypes
from vdbtool.formats.las.notes import LasNotes
from vdbtool.kernels.records import Records

#: Consecutive points, indexed by field name: a structured array, or an array for each field.
Fields = np.ndarray | Mapping[str, np.ndarray]

#: In a batch, but not a field: the place of the scanner, from a reader that has applied its pose.
SCANNER = "\0scanner"


class FieldReader(ABC):
    """Scalar fields, read in batches. ``fields.py`` decides what each of them means."""

    format: str
    fields: DTypes  #: in file order and native byte order
    count: int | None = None  #: only where the file's size bears it out, so safe to allocate for
    crs: str | None = None  #: as WKT or ``EPSG:n``
    las: LasNotes = MappingProxyType({})
    box: np.ndarray | None = None  #: (2, 3): where the header says that all the points are
    pose: np.ndarray | None = None  #: one that the file states, and that is still to be applied

    @abstractmethod
    def sample(self, names: Collection[str]) -> Fields:
        """Some points, to judge the fields by. It consumes nothing, and precedes ``batches``."""

    @abstractmethod
    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        """Every point, with at least the named fields. ``size`` is a hint."""

    def records(self, names: Collection[str]) -> Records | None:
        """In place of ``batches``: the file's records, if a back end can unpack these fields."""
        return None

    def decode(self, batch: Fields, names: Collection[str]) -> Fields:
        """Finish a batch from ``batches``. This runs on other threads, while the next is read."""
        return batch
