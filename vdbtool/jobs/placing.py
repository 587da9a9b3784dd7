"""Give each of a job's files its pose."""

import re
from collections.abc import Sequence

from vdbtool.builder.selection import Selection
from vdbtool.errors import VdbtoolError, warn
from vdbtool.jobs.headers import FileHeader
from vdbtool.wording import counted, printable, some_of

_ALWAYS_POSED = ("ptx", "e57")


def check_poses(selection: Selection, paths: Sequence[str]) -> None:
    """A list of poses must match the files, one for one and in order."""
    if selection.poses is None or isinstance(selection.poses, str):
        return
    if len(selection.poses) != len(paths):
        poses, files = counted(len(selection.poses), "pose"), counted(len(paths), "file")
        raise VdbtoolError(f"`poses=` has {poses} for {files}", "give one for each file, in order")
    by_number = sorted(paths, key=_with_numbers)
    if [*paths] == sorted(paths) != by_number:
        first, second = next(p for p in zip(paths, by_number, strict=True) if p[0] != p[1])
        warn(
            printable(
                f"poses go to the files in alphabetical order, so {first} takes its own before "
                f"{second}; if that is wrong, name the files in the poses' order"
            )
        )


def selections_for(selection: Selection, headers: Sequence[FileHeader]) -> list[Selection]:
    """Each file's ``posed`` selection."""
    if selection.poses is None:
        return [selection] * len(headers)
    if not isinstance(selection.poses, str):
        return [selection.posed(pose) for pose in selection.poses]
    if lacking := [h.name for h in headers if h.pose is None and h.format not in _ALWAYS_POSED]:
        warn(f"{some_of(lacking)}: no pose is stored, so `poses='stored'` moves nothing there")
    return [selection.posed(header.pose) for header in headers]


def are_moved(selection: Selection, headers: Sequence[FileHeader]) -> bool:
    """Whether the points are read in another frame than their sensors'."""
    return selection.moves or any(header.format in _ALWAYS_POSED for header in headers)


def _with_numbers(path: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", path))]
