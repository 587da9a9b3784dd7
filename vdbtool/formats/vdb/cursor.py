"""Checked reading of a ``.vdb`` file's bytes. Faults are named without the file or the grid."""

import struct
from typing import Any

import numpy as np

from vdbtool.errors import TooLargeError, UnsupportedError, VdbtoolError
from vdbtool.kernels.device import CPU
from vdbtool.wording import byte_size

MAX_ITEMS = 1 << 16  #: of grids in a file, and of the entries in a list of metadata or groups
_NOT_WORTH_ASKING = 64 << 20  # bytes


def damaged(cause: str) -> VdbtoolError:
    return VdbtoolError(f"damaged: {cause}")


def check_room(size: int) -> None:
    """Refuse what will not fit, before any of it is allocated or decompressed."""
    if size > _NOT_WORTH_ASKING and size > (free := CPU.free_memory()):
        raise TooLargeError(f"reading it takes {byte_size(size)}, and {byte_size(free)} is free")


def check_items(count: int, what: str, most: int = MAX_ITEMS) -> int:
    if count > most:
        raise UnsupportedError(f"it claims {count:,} {what}, over the limit of {most:,}")
    return count


class VdbCursor:
    """A place in some bytes, which never passes their end."""

    def __init__(self, data: memoryview, position: int = 0) -> None:
        self.data, self.position = data, position

    def skip(self, size: int) -> int:
        """Pass over some bytes, and say where they began."""
        start = self.position
        if not 0 <= size <= len(self.data) - start:
            wanted = f"{size:,} bytes are needed at byte {start:,} of {len(self.data):,}"
            raise VdbtoolError(f"truncated or damaged: {wanted}")
        self.position += size
        return start

    def take(self, size: int) -> memoryview:
        return self.data[self.skip(size) : self.position]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        """Little-endian numbers, by their ``struct`` codes."""
        return struct.unpack_from("<" + codes, self.data, self.skip(struct.calcsize("<" + codes)))

    def number(self, code: str) -> int:
        return self.numbers(code)[0]

    def array(self, dtype: np.dtype, count: int) -> np.ndarray:
        return np.frombuffer(self.take(count * dtype.itemsize), dtype)

    def string(self) -> str:
        return str(self.take(self.number("I")), errors="replace")

    def metadata(self) -> dict[str, str]:
        """The strings in a list of metadata. Items of other types are passed over."""
        strings = {}
        for _ in range(check_items(self.number("I"), "items of metadata")):
            name, kind = self.string(), self.string()
            if kind == "string":
                strings[name] = self.string()
            else:
                self.skip(self.number("I"))
        return strings


def gather(data: memoryview, offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """One item from each of many offsets, which a cursor has passed over."""
    starts = max(0, len(data) - dtype.itemsize + 1)
    items = np.ndarray(starts, f"V{dtype.itemsize}", data, strides=(1,))[offsets]
    return items.view(dtype.base).reshape(len(offsets), *dtype.shape)
