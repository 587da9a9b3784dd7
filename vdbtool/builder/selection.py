"""Which points to take and where to put them, as it was asked for and checked."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from vdbtool.errors import UsageError, VdbtoolError
from vdbtool.formats.clouds.poses import as_motion, composed
from vdbtool.ops.conditions import Box, parse_box
from vdbtool.ops.expression import Term, parse_condition


@dataclass(frozen=True, eq=False)
class Selection:
    """The steps come in this order: pose, transform, crop, where. Matrices are 3 x 4."""

    where: Term | None = None
    crop: Box | None = None
    transform: np.ndarray | None = None
    poses: np.ndarray | Literal["stored"] | None = None  #: one for each file
    #: Whether points that are not finite pass whatever the condition, to be counted as dropped.
    keeps_non_finite: bool = True
    #: Whether those left out become NaN instead, so that the others keep their row numbers.
    keeps_rows: bool = False

    @property
    def filters(self) -> bool:
        return self.where is not None or self.crop is not None

    @property
    def moves(self) -> bool:
        return self.transform is not None or self.poses is not None

    def for_encoding(self, encoding: str) -> "Selection":
        """The ``id`` encoding stores a point's row in the input, which must not change."""
        return replace(self, keeps_rows=True) if encoding == "id" and self.filters else self

    def for_each(self, files: int) -> list["Selection"]:
        """The selection of each file by itself."""
        if not isinstance(self.poses, np.ndarray):
            return [self] * files
        return [replace(self, poses=pose[None]) for pose in self.poses]

    def posed(self, pose: np.ndarray | None) -> "Selection":
        """The selection for one file, whose pose becomes a part of the transform."""
        if pose is None or self.transform is None:
            return replace(self, poses=None, transform=self.transform if pose is None else pose)
        return replace(self, poses=None, transform=composed(self.transform, pose))


EVERYTHING = Selection()


def selection_of(
    where: str | None = None,
    crop: object = None,
    transform: object = None,
    poses: object = None,
    text_encoding: str | None = None,
) -> Selection:
    """The options as a user gives them: text, paths or arrays."""
    if where is None and crop is None and transform is None and poses is None:
        return EVERYTHING
    if not isinstance(where, str | None):
        raise UsageError("`where=` must be a string, such as 'z > 0'")
    return Selection(
        None if where is None else parse_condition(where),
        None if crop is None else parse_box(crop),
        None if transform is None else _transform(transform, text_encoding or "utf-8"),
        None if poses is None else _poses(poses, text_encoding or "utf-8"),
    )


def _transform(given: Any, text_encoding: str) -> np.ndarray:
    is_text = isinstance(given, str) and not os.path.exists(given)
    if is_text and re.fullmatch(r"[-+\d.eE\s,;\[\]()]*[\d.][-+\d.eE\s,;\[\]()]*", given):
        given = re.findall(r"[^\s,;\[\]()]+", given)
    elif isinstance(given, str | os.PathLike):
        from vdbtool.formats.text.matrices import read_transform

        return read_transform(os.fspath(given), text_encoding)
    try:
        return as_motion(_numbers(given))
    except VdbtoolError as error:
        raise UsageError(f"`transform=`: {error.cause}", error.remedy) from None


def _poses(given: Any, text_encoding: str) -> np.ndarray | Literal["stored"]:
    if isinstance(given, str) and given == "stored":
        return "stored"
    from vdbtool.formats.text.matrices import pose_from, read_poses

    if isinstance(given, str | os.PathLike):
        return read_poses(os.fspath(given), text_encoding)
    try:
        rows = np.atleast_2d(_numbers(given))
        rows = rows[None] if rows.shape in ((3, 4), (4, 4)) else rows
        return np.array([pose_from(row) if row.ndim == 1 else as_motion(row) for row in rows])
    except VdbtoolError as error:
        raise UsageError(f"`poses=`: {error.cause}", error.remedy) from None


def _numbers(given: Any) -> np.ndarray:
    try:
        return np.array(given, np.float64)
    except (OverflowError, RuntimeError, TypeError, ValueError):
        raise VdbtoolError("must be numbers, or the name of a file") from None
