"""Finding the point files in folders."""

import os
from collections.abc import Iterable, Iterator

from vdbtool.errors import VdbtoolError
from vdbtool.wording import printable

EXTENSIONS = ".ply .las .laz .pcd .npy .npz .bin".split()
EXTENSIONS += ".xyz .xyzn .xyzrgb .pts .csv .tsv .txt .asc".split()


def find_clouds(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Replace each folder by the point files below it, sorted. Other paths stay as they are."""
    found = []
    for path in (os.fspath(given) for given in paths):
        if path == "-" or not os.path.isdir(path):
            found.append(path)
        elif inside := sorted(_point_files(path)):
            found += inside
        else:
            raise VdbtoolError(
                f"{printable(path)}: no point files in this folder",
                f"looked for {' '.join(EXTENSIONS)}, gzipped or not",
            )
    return found


def extension(name: str) -> str:
    """The lower-case extension of a file name, looking past ``.gz``."""
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def _point_files(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in files:
            if not name.startswith(".") and extension(name) in EXTENSIONS:
                yield os.path.join(parent, name)


def _refuse(error: OSError) -> None:
    raise VdbtoolError(f"{printable(error.filename)}: {error.strerror}")
