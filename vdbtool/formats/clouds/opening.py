"""Recognising a point file by its content, and handing it to its format's module."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.folders import extension
from vdbtool.formats.clouds.names import parse_columns
from vdbtool.formats.stream import Stream, open_stream, refuse_typing
from vdbtool.output import StrPath
from vdbtool.progress import Advance, ignore

_SIGNATURES = {
    "ply.reader": rb"(?i)\s*ply\s",
    "las.reader": rb"LASF",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04",
    "pcd": rb"(?i)(?:\s*+#[^\r\n]*+)*+\s*+(?:VERSION[ \t]+[\d.]+\s+FIELDS|FIELDS[^\r\n]*+\s++SIZE)",
}
_UNSUPPORTED = {
    rb"ASTM-E57": ("an E57 file", "export it as LAZ or PLY"),
    rb"(?s).{257}ustar": ("a tar archive", "unpack it, and name the point files in it"),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the real file with git lfs pull"),
    rb"(?i)ncols\s+\d": ("an Esri raster", "export it as XYZ"),
    rb"C?N?OFF\s+\d": ("an OFF mesh", "export it as PLY"),
    rb"(?:\s*+(?:#|mtllib |usemtl |[ogs] )[^\r\n]*+)*+\s*+v +-?[\d.]": (
        "an OBJ mesh",
        "export it as PLY",
    ),
    rb"solid[^\r\n]*+\s++facet": ("an STL mesh", "export it as PLY"),
    rb"# vtk DataFile": ("a VTK file", "export it as PLY"),
    # Columns and rows, the scanner's position and axes, and the start of a 4 x 4 matrix.
    rb"(?:\d++ *+\r?\n){2}(?:(?:\S++ ++){2}\S++ *+\r?\n){4}(?:\S++ ++){3}0": (
        "a Leica PTX scan",
        "export it as LAZ or PTS",
    ),
    rb"CCB\d": ("a CloudCompare project", "export it as LAZ or PLY"),
    rb"NanoVDB| BDV\0": ("a grid, not a point file", "export its points first"),
    rb"7z\xbc\xaf": ("a 7z archive", "unpack it"),
}


@contextmanager
def open_cloud(
    path: StrPath, *, columns: str | None = None, progress: Advance = ignore
) -> Iterator[CloudFile]:
    """Open a point file of any supported format, compressed or not. ``-`` is standard input.

    ``columns`` names the file's fields in order, as in ``x,y,z,_,intensity``, in place of its own
    names. ``progress`` is called with each further number of bytes read from the file.
    """
    refuse_typing(os.fspath(path), "a point file")
    with open_stream(os.fspath(path), progress) as stream:
        cloud = read_cloud(stream, columns)
        yield cloud
        if cloud.finished and stream.size is None:
            stream.skip(sys.maxsize)  # so that a pipe's writer is not cut off among the faces


def read_cloud(stream: Stream, columns: str | None = None) -> CloudFile:
    names = None if columns is None else parse_columns(columns)
    # Bare floats may begin like a byte order mark, or like the first two bytes of gzip.
    if not stream.source.lower().endswith(".bin") or stream.peek(3) == b"\x1f\x8b\x08":
        stream = stream.decompressed()
    if extension(stream.source) != ".bin":
        stream = stream.decoded()
    module = import_module(f"vdbtool.formats.{_recognise(stream)}")
    return CloudFile(stream, module.open_reader(stream, names))


def _recognise(stream: Stream) -> str:
    head = stream.peek(1 << 16)
    for module, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return module
    for signature, (cause, remedy) in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise stream.fault(f"this is {cause}", remedy)
    if not head:
        raise stream.fault("the file is empty", "copy or export it again")
    if extension(stream.source) == ".bin":
        return "kitti"
    if b"\0" in head:
        raise stream.fault(
            "not a point file: expected PLY, LAS, LAZ, PCD, NPY, NPZ, text, or KITTI named *.bin"
        )
    return "text.reader"
