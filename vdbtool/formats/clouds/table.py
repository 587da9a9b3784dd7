"""What a format's module hands over: the file's own fields, under the file's own names."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from vdbtool.formats.clouds.source import Records

#: Consecutive points, indexed by field name: a structured array, or an array for each field.
Batch = np.ndarray | Mapping[str, np.ndarray]


class Table(ABC):
    """Scalar fields, read in batches. ``fields.py`` decides what each of them means."""

    format: str
    fields: Mapping[str, np.dtype]  #: in file order and native byte order
    count: int | None = None  #: as in ``Source``
    crs: str | None = None
    records: Records | None = None  #: with a column for every field

    @abstractmethod
    def sample(self, names: Collection[str]) -> Batch:
        """Some points, to judge the fields by. It consumes nothing, and precedes ``batches``."""

    @abstractmethod
    def batches(self, names: Collection[str], size: int) -> Iterator[Batch]:
        """Every point, with at least the named fields. ``size`` is a hint."""

    def decode(self, batch: Batch, names: Collection[str]) -> Batch:
        """Finish a batch from ``batches``. This runs on other threads, while the next is read."""
        return batch
