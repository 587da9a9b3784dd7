"""Finding the point files in folders, and telling them from the files kept beside them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

import numpy as np

from vdbtool.errors import VdbtoolError, warn
from vdbtool.formats.clouds.options import USUAL, ReadOptions
from vdbtool.formats.clouds.poses import are_poses
from vdbtool.formats.stream import open_stream, plain_name
from vdbtool.output import StrPath
from vdbtool.wording import printable, some_of

TEXT_EXTENSIONS = ".xyz .xyzn .xyzrgb .pts .asc .csv .tsv .txt".split()
EXTENSIONS = ".ply .las .laz .pcd .e57 .ptx .obj .npy .npz .bin .vdb".split() + TEXT_EXTENSIONS
_GENERAL = ".txt .csv .tsv .npy .npz .bin".split()  # these may hold anything

#: The whole names of files, and of folders, that data sets keep beside their points.
_SIDE_FILE = re.compile(
    r"(?:\w+[\W_])?(?:pose|poses|trajectory|traj|odometry|timestamps|intrinsics?|extrinsics?)"
    r"|(?:readme|poses|intrinsics?|extrinsics?)[\W_].*|calib_(?:\d|cam|imu|velo).*"
    r"|readme|licen[sc]e|calib|calibration|times|groundtruth|imu|cameras|images"
)
_SIDE_FOLDER = re.compile(r"calib|oxts|poses?|label_\d|intrinsics?|extrinsics?")
_POSES = re.compile(r"pose|traj|odometry|groundtruth")
_MATRIX_BYTES = 256  # a 4 x 4 matrix of doubles, as NPY


def find_clouds(paths: Iterable[StrPath], options: ReadOptions = USUAL) -> list[str]:
    """Replace each folder by the point files below it, sorted. Other paths stay as they are."""
    found, searched = [], False
    for path in (os.fspath(given) for given in paths):
        is_folder = path != "-" and os.path.isdir(path)
        found += _point_files(path, options) if is_folder else [path]
        searched |= is_folder
    if options.include and not searched:
        warn("`include=` chooses among the files of a folder, and no folder was given")
    return found


def extension(name: str) -> str:
    """The lower-case extension of a file name, looking past that of its compression."""
    return os.path.splitext(plain_name(name).lower())[1]


def _point_files(folder: str, options: ReadOptions) -> list[str]:
    found, skipped = [], []
    for path in sorted(_files(folder)):
        name = os.path.relpath(path, folder)
        if options.include:
            forms = name, os.path.basename(name)
            if not any(fnmatchcase(form, glob) for form in forms for glob in options.include):
                continue
        elif extension(name) not in EXTENSIONS:
            continue
        if os.path.exists(path) and not os.path.isfile(path):
            warn(printable(f"{path}: skipped a pipe or a device; name it by itself to read it"))
        elif not options.include and _is_side_file(path, name, options):
            skipped.append(path)
        else:
            found.append(path)
    if not options.include:  # a .vdb beside other point files is usually a volume made from them
        found = [path for path in found if extension(path) != ".vdb"] or found
    if scans := not options.include and [path for path in found if extension(path) != ".obj"]:
        skipped += [path for path in found if extension(path) == ".obj"]  # a mesh of those scans
        found = scans
    poses = [path for path in skipped if _POSES.search(os.path.basename(path).lower())]
    if options.will_pose:
        skipped, poses = [path for path in skipped if path not in poses], []
    if skipped:
        names = some_of([os.path.relpath(path, folder) for path in sorted(skipped)])
        remedy = "choose the files with `include=`"
        if len(poses) == 1:
            remedy += f", or place them with `poses='{poses[0]}'`"
        warn(printable(f"{folder}: skipped what does not seem to be points: {names}; {remedy}"))
    if not found:
        sought = f"looked for {' '.join(options.include or EXTENSIONS)}"
        raise VdbtoolError(f"{printable(folder)}: no point files in this folder", sought)
    return found


def _files(top: str) -> Iterator[str]:
    """Those that are not hidden. A folder is entered once, and by a link only as a last resort."""
    seen, starts = set(), [top]
    for start in starts:
        for parent, folders, files in os.walk(start, onerror=_refuse):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            starts += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            yield from (os.path.join(parent, name) for name in files if not name.startswith("."))


def _is_side_file(path: str, name: str, options: ReadOptions) -> bool:
    if extension(name) not in _GENERAL:
        return False
    *folders, stem = os.path.splitext(plain_name(name).lower())[0].split(os.sep)
    if _SIDE_FILE.fullmatch(stem) or any(map(_SIDE_FOLDER.fullmatch, folders)):
        return True
    if name.endswith(".npy") and os.path.getsize(path) <= _MATRIX_BYTES:
        with suppress(EOFError, SyntaxError, TypeError, ValueError):  # the reader will say why
            return are_poses(np.load(path).astype(np.float64).reshape(-1, 4), named=False)
    if extension(name) not in (".txt", ".csv", ".tsv"):
        return False
    from vdbtool.formats.text.side_files import holds_no_points

    with open_stream(path) as stream:
        return holds_no_points(stream.decompressed().decoded(options.text_encoding), options)


def _refuse(error: OSError) -> None:
    raise VdbtoolError(f"{printable(error.filename)}: {error.strerror}")
