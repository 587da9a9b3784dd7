"""Many short byte strings, cut, ordered and joined by Arrow: with no loop in Python, and no GIL."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from vdbtool.arrays import starts_of
from vdbtool.threads import UnlockedProperty


class Strings:
    """Byte strings that lie end to end in one buffer."""

    def __init__(self, array: pa.LargeBinaryArray) -> None:
        self._array = array
        _, starts, data = array.buffers()
        self.starts = np.frombuffer(starts, np.int64, len(array) + 1)  #: and the last one's end
        self.data = np.frombuffer(data, np.uint8, self.starts[-1])

    @staticmethod
    def at(data: np.ndarray, starts: np.ndarray) -> "Strings":
        """The bytes of an array, cut at int64 ``starts``."""
        data = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
        buffers = [None, pa.py_buffer(starts), pa.py_buffer(data)]
        return Strings(pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers))

    @staticmethod
    def of_runs(rows: np.ndarray, counts: np.ndarray) -> "Strings":
        """Each is the next so many rows of an array."""
        return Strings.at(rows, starts_of(counts) * rows[:1].nbytes)

    @staticmethod
    def of_rows(rows: np.ndarray, where: np.ndarray | None = None) -> "Strings":
        """Each is one row of an array, or is empty if ``where`` is false for it."""
        if where is None:
            return Strings.at(rows, np.arange(len(rows) + 1) * rows[:1].nbytes)
        return Strings.of_runs(rows[where], where)

    @staticmethod
    def of_list(items: Sequence[bytes]) -> "Strings":
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        return Strings.of_runs(np.frombuffer(b"".join(items), np.uint8), lengths)

    def __len__(self) -> int:
        return len(self._array)

    @UnlockedProperty
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def take(self, numbers: np.ndarray) -> "Strings":
        buffers = [None, pa.py_buffer(numbers.astype(np.int64, copy=False))]
        return Strings(self._array.take(pa.Array.from_buffers(pa.int64(), len(numbers), buffers)))

    def replaced(self, changes: Sequence[tuple[np.ndarray, "Strings"]]) -> "Strings":
        """These strings, with others in place of some. A change is numbers and their strings."""
        if not changes:
            return self
        order, changed = np.arange(len(self)), np.concatenate([numbers for numbers, _ in changes])
        order[changed] = len(self) + np.arange(len(changed))
        arrays = [self._array, *(others._array for _, others in changes)]
        return Strings(pa.concat_arrays(arrays)).take(order)

    def joined(self, *others: "Strings") -> "Strings":
        """Each of these strings, followed by its counterpart in each of the ``others``."""
        arrays = [strings._array for strings in (self, *others)]
        return Strings(compute.binary_join_element_wise(*arrays, _NOTHING))


_NOTHING = Strings.of_list([b""])._array[0]
