"""E57, through libE57Format: every scan, a batch at a time, in the place that its pose gives."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from vdbtool.formats.clouds.names import OWN_AXES, check_field_count
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.poses import moved, pose_of
from vdbtool.formats.clouds.reader import SCANNER, FieldReader, Fields
from vdbtool.formats.clouds.records import batch_points
from vdbtool.formats.clouds.zeros import not_at, warn_of_zeros
from vdbtool.formats.stream import Stream

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_INVALID = {_CARTESIAN: "cartesianInvalidState", _SPHERICAL: "sphericalInvalidState"}
_NORMAL = ("nor:normalX", "nor:normalY", "nor:normalZ")
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue"}
_NAMES |= dict(zip(_NORMAL, ("nx", "ny", "nz"), strict=True))
_FLAGS = {"intensity": "isIntensityInvalid", "timeStamp": "isTimeStampInvalid"}
_NO_ATTRIBUTES = {*_CARTESIAN, *_SPHERICAL, *_INVALID.values(), *_FLAGS.values(), *"xyz"}
_SAMPLE_POINTS = 1 << 16


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    try:
        from pye57 import libe57
    except ImportError:
        raise stream.fault(
            "reading E57 needs pye57", "install vdbtool with its e57 extra"
        ) from None
    if options.columns is not None:
        stream.warn("`columns=` is ignored: an E57 file's fields have fixed meanings")
    stream = stream.on_disk()
    with _reading(stream):
        file = stream.cleanup.enter_context(closing(libe57.ImageFile(stream.path, "r")))
        return _E57Reader(stream, file, libe57, options)


@contextmanager
def _reading(stream: Stream) -> Iterator[None]:
    from pye57.libe57 import E57Exception

    try:
        yield
    except (E57Exception, AttributeError, TypeError, ValueError) as error:  # a node of another kind
        cause = str(error).strip().partition("\n")[0][:100]
        raise stream.fault(f"the E57 file is damaged ({cause})", "copy it again") from None


class _Scan:
    def __init__(self, node: Any, file: Any, library: Any) -> None:
        self._points, self._file, self._library = node["points"], file, library
        self.count = self._points.childCount()
        prototype = library.StructureNode(self._points.prototype())
        fields = (prototype[number] for number in range(prototype.childCount()))
        self.types = {field.elementName(): self._dtype(field) for field in fields}
        self.axes = next((axes for axes in _INVALID if {*axes} <= self.types.keys()), None)
        self._pose = pose_of(
            _numbers(node, "pose/rotation", dict(w=1.0, x=0.0, y=0.0, z=0.0)),
            _numbers(node, "pose/translation", dict(x=0.0, y=0.0, z=0.0)),
        )
        self.place = self._pose[:, 3].tolist()  #: the scanner's, in the world

    def _dtype(self, field: Any) -> np.dtype | None:
        """None for what is not a number. A field that a flag may mark as missing needs NaN."""
        if isinstance(field, self._library.IntegerNode) and field.elementName() not in _FLAGS:
            return np.result_type(*map(np.min_scalar_type, (field.minimum(), field.maximum())))
        if isinstance(field, self._library.FloatNode):
            return np.dtype("f4" if field.precision() == self._library.E57_SINGLE else "f8")
        is_number = isinstance(field, self._library.IntegerNode | self._library.ScaledIntegerNode)
        return np.dtype("f8") if is_number else None

    def read(
        self, wanted: Collection[str], size: int
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """The ``wanted`` fields, and x, y and z in the world: NaN where a point is invalid."""
        assert self.axes is not None
        self.zeros = 0
        flags = {"x": _INVALID[self.axes]} | {n: _FLAGS[n] for n in wanted if n in _FLAGS}
        flags = {name: flag for name, flag in flags.items() if self.types.get(flag) is not None}
        for stored in self._stored({*self.axes, *flags.values(), *wanted}, size):
            axes = [stored[axis] for axis in self.axes]
            with np.errstate(all="ignore"):
                axes = axes if self.axes == _CARTESIAN else _from_spherical(*axes)
            if "x" in flags:
                axes[0] = np.where(stored[flags["x"]], np.nan, axes[0])
            if self._pose[:, 3].any():  # otherwise they stay at 0,0,0, and are counted there
                self.zeros += int(((axes[0] == 0) & (axes[1] == 0) & (axes[2] == 0)).sum())
            for name in flags.keys() - {"x"}:
                stored[name] = np.where(stored[flags[name]], np.nan, stored[name])
            if {*_NORMAL} <= {*wanted}:
                turned = moved([stored[name] for name in _NORMAL], self._pose, shift=False)
                stored |= zip(_NORMAL, turned, strict=True)
            yield stored | dict(zip("xyz", moved(axes, self._pose), strict=True))

    def _stored(self, names: Collection[str], size: int) -> Iterator[dict[str, np.ndarray]]:
        size = min(size, batch_points(8 * len(names)))
        is_whole = {name: np.dtype(self.types[name]).kind != "f" for name in names}
        arrays = {name: np.empty(size, "q" if is_whole[name] else "d") for name in names}
        buffers = self._library.VectorSourceDestBuffer()
        for name, array in arrays.items():
            buffers.append(
                self._library.SourceDestBuffer(self._file, name, array, size, True, True)
            )
        found = 0
        with closing(self._points.reader(buffers)) as reader:
            while count := reader.read():
                found += count
                yield {name: array[:count].copy() for name, array in arrays.items()}
        if found != self.count:
            raise ValueError(f"a scan declares {self.count:,} points, and has {found:,}")


def _numbers(node: Any, path: str, defaults: dict[str, float]) -> list[float]:
    paths = {f"{path}/{name}": default for name, default in defaults.items()}
    return [node[at].value() if node.isDefined(at) else default for at, default in paths.items()]


def _from_spherical(far: np.ndarray, around: np.ndarray, up: np.ndarray) -> list[np.ndarray]:
    return [far * np.cos(up) * np.cos(around), far * np.cos(up) * np.sin(around), far * np.sin(up)]


class _E57Reader(FieldReader):
    format = "e57"

    def __init__(self, stream: Stream, file: Any, library: Any, options: ReadOptions) -> None:
        self._stream, self._warns, root = stream, options.warns_of_doubtful, file.root()
        nodes = root["data3D"] if root.isDefined("data3D") else []
        scans = (_Scan(nodes[number], file, library) for number in range(len(nodes)))
        self._scans = [scan for scan in scans if scan.count]
        if any(scan.axes is None for scan in self._scans):
            raise stream.fault("a scan has neither Cartesian nor spherical coordinates")
        if root.isDefined("coordinateMetadata"):
            self.crs = root["coordinateMetadata"].value().strip() or None
        fields, self._own = dict.fromkeys("xyz", np.dtype(np.float64)), {}
        named = {name: None for s in self._scans for name in s.types if name not in _NO_ATTRIBUTES}
        check_field_count(stream, len(named))
        for name in named:
            types = [dtype for scan in self._scans if (dtype := scan.types.get(name)) is not None]
            if len(types) == len(self._scans):
                ours = _NAMES.get(name, name)
                fields[ours], self._own[ours] = np.result_type(*{*types}), name
        if left_out := [name for name in named if name not in self._own.values()]:
            stream.warn(f"left out what is not a number in every scan: {', '.join(left_out)}")
        self.fields = fields

    def sample(self, names: Collection[str]) -> Fields:
        with closing(self.batches(names, _SAMPLE_POINTS)) as batches:
            return next(batches, {name: np.empty(0, self.fields[name]) for name in names})

    def batches(self, names: Collection[str], size: int) -> Generator[Fields, None, None]:
        wanted = [self._own[name] for name in names if name in self._own]
        with _reading(self._stream):
            for scan in self._scans:
                with closing(scan.read(wanted, size)) as batches:
                    for found in batches:
                        with np.errstate(all="ignore"):
                            batch = {
                                n: found[self._own.get(n, n)].astype(self.fields[n]) for n in names
                            }
                        yield batch | {SCANNER: np.array(scan.place)}
                if self._warns:
                    name = f"{self._stream.source}, before its pose"
                    warn_of_zeros(name, scan.zeros, scan.count, not_at(scan.place, OWN_AXES))
