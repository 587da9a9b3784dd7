"""Recognising a point file by its content, and handing it to its format's module."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.folders import EXTENSIONS, TEXT_EXTENSIONS, extension
from vdbtool.formats.clouds.options import USUAL, ReadOptions
from vdbtool.formats.clouds.reader import FieldReader
from vdbtool.formats.stream import LFS_POINTER, Stream, open_stream, refuse_typing
from vdbtool.output import StrPath
from vdbtool.progress import Advance, ignore

#: Formats that may hold binary data, and so are never decoded.
_SIGNATURES = {
    "ply.reader": rb"(?i)\s*ply\s",
    "las.reader": rb"LASF",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK\x03\x04",
    "pcd": rb"(?i)(?:\s*+#[^\r\n]*+)*+\s*+(?:VERSION[ \t]+[\d.]+\s+FIELDS|FIELDS[^\r\n]*+\s++SIZE)",
    "e57": rb"ASTM-E57",
    "vdb.cloud": rb" BDV\0{4}",
}
_TEXT_SIGNATURES = {
    "obj": rb"(?:\s*+(?:#|(?:mtllib|usemtl|[ogs]|v[nt])\s)[^\r\n]*+)*+\s*+v[ \t]+[-+]?[\d.]",
    # Columns and rows, the scanner's position and axes, and the start of a 4 x 4 matrix.
    "ptx": rb"\s*+(?:\d++%(end)b){2}(?:(?:%(cell)b){2}\S++%(end)b){4}(?:%(cell)b){3}%(zero)b"
    % {b"cell": rb"\S++[ \t]++", b"end": rb"[ \t]*+[\r\n]\s*+", b"zero": rb"(?:-?0|\S+[eE]-)"},
}
_UNSUPPORTED = {
    rb"(?s).{257}ustar": ("a tar archive", "unpack it, and name the point files in it"),
    LFS_POINTER: ("a Git LFS pointer", "fetch the real file with git lfs pull"),
    rb"(?i)ncols\s+\d": ("an Esri raster", "export it as XYZ"),
    rb"C?N?OFF\s+\d": ("an OFF mesh", "export it as PLY"),
    rb"solid[^\r\n]*+\s++facet": ("an STL mesh", "export it as PLY"),
    rb"# vtk DataFile": ("a VTK file", "export it as PLY"),
    rb"CCB\d": ("a CloudCompare project", "export it as LAZ or PLY"),
    rb"NanoVDB": ("a grid, not a point file", "export its points first"),
    rb"7z\xbc\xaf": ("a 7z archive", "unpack it with 7z x"),
    rb"Rar!\x1a": ("a RAR archive", "unpack it with unrar x"),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", "unpack it with lz4 -d"),
}
_HEAD_BYTES = 1 << 16
_CONTROLS = bytes([*range(9), *range(14, 26), *range(27, 32)])


#: Opens a stream whose format is known, by the name of that format's module.
OpenReader = Callable[[str, Stream, ReadOptions], FieldReader]


def point_reader(module: str, stream: Stream, options: ReadOptions) -> FieldReader:
    return import_module(f"vdbtool.formats.{module}").open_reader(stream, options)


@contextmanager
def open_cloud(
    path: StrPath,
    options: ReadOptions = USUAL,
    progress: Advance = ignore,
    open_reader: OpenReader = point_reader,
) -> Iterator[CloudFile]:
    """Open a point file of any supported format, compressed or not. ``-`` is standard input.

    ``progress`` is called with each further number of bytes read from the file.
    """
    refuse_typing(os.fspath(path), "a point file")
    with open_stream(os.fspath(path), progress) as stream:
        cloud = read_cloud(stream, options, open_reader)
        yield cloud
        if cloud.finished and stream.size is None:
            stream.skip(sys.maxsize)  # so that a pipe's writer is not cut off among the faces


def read_cloud(
    stream: Stream, options: ReadOptions = USUAL, open_reader: OpenReader = point_reader
) -> CloudFile:
    # Bare floats may begin like a byte order mark, or like the first two bytes of gzip.
    is_bare = stream.source.lower().endswith(".bin") and stream.peek(3) != b"\x1f\x8b\x08"
    if not (is_bare or _match(_SIGNATURES, stream.peek(_HEAD_BYTES))):
        stream = stream.decompressed()  # whose libraries are slow to import
    if extension(stream.source) != ".bin" and not _match(_SIGNATURES, stream.peek(_HEAD_BYTES)):
        stream = stream.decoded(options.text_encoding)
    return CloudFile(stream, open_reader(_recognise(stream, options), stream, options))


def _match(signatures: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, start in signatures.items() if re.match(start, head)), None)


def _recognise(stream: Stream, options: ReadOptions) -> str:
    head, ending = stream.peek(_HEAD_BYTES), extension(stream.source)
    module = _match(_SIGNATURES | _TEXT_SIGNATURES, head)
    if module and (module != "obj" or ending not in TEXT_EXTENSIONS):
        return module  # in a table, v may be a point's name
    for signature, (cause, remedy) in _UNSUPPORTED.items():
        if re.match(signature, head):
            raise stream.fault(f"this is {cause}", remedy)
    if not head:
        raise stream.fault("the file is empty", "copy or export it again")
    if ending == ".bin":
        return "kitti"
    if ending == ".ptx" and re.match(rb"\s*(?:\d+\s*[\r\n]){2}", head):
        return "ptx"
    if not _is_binary(head):
        return "obj" if ending == ".obj" and not re.match(rb"\s*[-+.\d]", head) else "text.reader"
    if re.match(rb"(?:[\t-~]\0){5}|(?:\0[\t-~]){5}", head):
        order = "le" if head[0] else "be"
        cause = "it seems to be UTF-16 with no byte order mark"
        raise stream.fault(cause, f"give `text_encoding='utf-16-{order}'`")
    if options.columns and ending not in EXTENSIONS:
        return "kitti"
    raise stream.fault(
        "not a point file: expected PLY, LAS, LAZ, PCD, E57, PTX, OBJ, NPY, NPZ, VDB or text",
        "for bare float32 values, name the file *.bin, or name the fields with `columns=`",
    )


def _is_binary(head: bytes) -> bool:
    """A stray control byte among lines of text is a fault of its line, and is reported there."""
    controls = len(head) - len(head.translate(None, _CONTROLS))
    begins_as_text = re.match(rb"[\t -~]{5,}+[\r\n]", head)
    return controls > len(head) / 30 and not (begins_as_text and controls < 3)
