"""List the grids of a ``.vdb`` file, and read each one's parts when they are asked for."""

from typing import NamedTuple

import numpy as np

from vdbtool.errors import UnsupportedError, VdbtoolError, naming
from vdbtool.formats.vdb import layout
from vdbtool.formats.vdb.cursor import VdbCursor, check_items, damaged
from vdbtool.formats.vdb.layout import Compression
from vdbtool.formats.vdb.point_arrays import PointArrayData
from vdbtool.formats.vdb.topology import VdbLeaves, VdbTree
from vdbtool.grid.layout import GridType
from vdbtool.grid.transform import Transform

#: The value types that are read. NanoVDB's tools have no half or vec3i, so those are widened.
GRID_TYPES = {
    **dict(half=GridType.FLOAT, float=GridType.FLOAT, double=GridType.DOUBLE),
    **dict(int32=GridType.INT32, int64=GridType.INT64, bool=GridType.BOOL, mask=GridType.MASK),
    **dict(vec3s=GridType.VEC3F, vec3d=GridType.VEC3D, vec3i=GridType.VEC3D),
    layout.POINT_TYPE: GridType.POINTS,
}
_FRUSTUM = "NonlinearFrustumMap"


class VdbBody(NamedTuple):
    """What a grid's values are decoded from."""

    tree: VdbTree
    leaves: VdbLeaves | PointArrayData


class VdbEntry:
    """One grid of a file. If it has a ``fault``, it may have nothing else but its ``name``."""

    def __init__(self, source: str, number: int, metadata: dict[str, str]) -> None:
        self.source, self.number, self.metadata = source, number, metadata
        self.name = self.unique_name = self.value_type = ""
        self.flags = Compression(0)
        self.fault: VdbtoolError | None = None
        self.hides_others = False  #: whether its fault leaves its own end unknown
        self._parent: VdbEntry | None = None

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"{self.source}: grid {self.number}" + f" ({self.name!r:.80})" * bool(self.name)

    def read(self) -> tuple[Transform, VdbBody]:
        if self.fault:
            raise type(self.fault)(self.fault.cause, self.fault.remedy)
        return _transform(*self._map), (self._parent or self)._body(None)

    def find(self, cursor: VdbCursor, has_offsets: bool, earlier: dict[str, "VdbEntry"]) -> None:
        """Pass over this grid. It raises only if the next one cannot be found."""
        self.unique_name, tree_type, parent = (cursor.string() for _ in range(3))
        self.name = self.unique_name.partition(layout.NAME_SUFFIX)[0]
        end = cursor.numbers("3q")[2]
        if not has_offsets:
            self._read_head(cursor, tree_type, parent, earlier)
            if not parent:
                self._body(cursor)
            return
        own = VdbCursor(cursor.data[:end], cursor.position)
        cursor.skip(end - cursor.position)
        try:
            self._read_head(own, tree_type, parent, earlier)
        except VdbtoolError as error:
            self.fault = error

    def _read_head(
        self, cursor: VdbCursor, tree_type: str, parent: str, earlier: dict[str, "VdbEntry"]
    ) -> None:
        """All that comes before the tree."""
        self._half = tree_type.endswith(layout.HALF_SUFFIX)
        types = {f"Tree_{name}_5_4_3": name for name in GRID_TYPES}
        self.value_type = types.get(tree_type.removesuffix(layout.HALF_SUFFIX), "")
        if not self.value_type:
            raise UnsupportedError(f"the tree type {tree_type!r:.80} is not supported")
        if (flags := cursor.number("I")) > sum(Compression):
            raise UnsupportedError(f"its compression, {flags:,}, is not supported")
        self.flags, self.metadata = Compression(flags), self.metadata | cursor.metadata()
        self._map = _read_map(cursor)
        self._start = cursor.data, cursor.position
        if parent:
            owner = earlier.get(parent)
            if owner is None or owner.value_type != self.value_type:
                self.fault = damaged(f"it shares the tree of {parent!r:.80}, which is missing")
            else:
                self._parent, self.fault = owner._parent or owner, owner.fault

    def _body(self, cursor: VdbCursor | None) -> VdbBody:
        cursor = cursor or VdbCursor(*self._start)
        tree = VdbTree(cursor, self.value_type, self._half, self.flags)
        has_points = self.value_type == layout.POINT_TYPE
        return VdbBody(tree, (PointArrayData if has_points else VdbLeaves)(cursor, tree))


def list_grids(content: np.ndarray, source: str) -> list[VdbEntry]:
    """The grids in file order. The list ends early at one that leaves the next unknown."""
    cursor = VdbCursor(content.data)
    with naming(source):
        has_offsets, metadata, count = _read_header(cursor)
    entries, earlier = [], dict[str, VdbEntry]()
    inherited = {key: metadata[key] for key in metadata.keys() & {"crs"}}
    for number in range(count):
        entries.append(entry := VdbEntry(source, number, inherited))
        try:
            entry.find(cursor, has_offsets, earlier)
        except VdbtoolError as error:
            later = count - number - 1
            lost = f", so the {later:,} after it cannot be found" if later else ""
            entry.fault = (VdbtoolError if later else type(error))(error.cause + lost, error.remedy)
            entry.hides_others = True
            break
        earlier[entry.unique_name] = entry
    return entries


def _read_header(cursor: VdbCursor) -> tuple[bool, dict[str, str], int]:
    """Whether the descriptors have offsets, the file's metadata, and its number of grids."""
    cursor.skip(len(layout.MAGIC))
    version, _, _, has_offsets = cursor.numbers("IIIB")
    if not layout.OLDEST_VERSION <= version <= layout.NEWEST_VERSION:
        known = f"only {layout.OLDEST_VERSION} to {layout.NEWEST_VERSION}"
        cause = f"version {version:,} of OpenVDB's format is not supported, {known}"
        raise UnsupportedError(cause, "save it again with OpenVDB 2 to 13")
    cursor.skip(layout.UUID_BYTES)
    return bool(has_offsets), cursor.metadata(), check_items(cursor.number("I"), "grids")


def _read_map(cursor: VdbCursor) -> tuple[np.ndarray, np.ndarray, bool]:
    """The matrix, the translation, and whether a frustum comes before them."""
    kind, real = cursor.string(), np.dtype("<f8")
    if is_frustum := kind == _FRUSTUM:
        cursor.array(real, 8)
        kind = cursor.string()
    match kind.removeprefix("Uniform"):
        case "ScaleMap":
            return np.diag(cursor.array(real, 15)[:3]), np.zeros(3), is_frustum
        case "ScaleTranslateMap":
            numbers = cursor.array(real, 18).copy()
            return np.diag(numbers[3:6]), numbers[:3], is_frustum
        case "TranslationMap":
            return np.eye(3), cursor.array(real, 3).copy(), is_frustum
        case "AffineMap" | "UnitaryMap":
            rows = cursor.array(real, 16).reshape(4, 4)
            return rows[:3, :3].T.copy(), rows[3, :3].copy(), is_frustum
    raise UnsupportedError(f"the transform {kind!r:.80} is not supported")


def _transform(matrix: np.ndarray, origin: np.ndarray, is_frustum: bool) -> Transform:
    if is_frustum:
        cause = "its transform is a frustum, and NanoVDB has only linear ones"
        raise UnsupportedError(cause, "resample it to a linear transform")
    with np.errstate(all="ignore"):
        transform = Transform(matrix, np.diag(1 / matrix.diagonal()), origin)
        if not transform.axis_aligned:  # by cofactors, since LAPACK's rounding is not fixed
            cofactors = np.cross(matrix.T[[1, 2, 0]], matrix.T[[2, 0, 1]])
            transform = Transform(matrix, cofactors / sum(cofactors[0] * matrix[:, 0]), origin)
        numbers = np.concatenate([matrix, transform.inverse, [origin]]).astype(np.float32)
        undone = np.allclose(transform.inverse @ matrix, np.eye(3), atol=1e-5)
    if not (undone and np.isfinite(numbers).all()):
        raise damaged("its transform is not finite, or has no inverse")
    return transform
