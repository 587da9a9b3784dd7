"""How fast each point format is read, beside the tool that would otherwise read it."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vdbtool.bench.command import timed_row
from vdbtool.bench.timing import Row, expect_rows
from vdbtool.bench.workloads import ply_header
from vdbtool.formats.clouds.opening import open_cloud

_REPEATS = 5
_PATIENCE = 3.0  # seconds after which a slow reader is not run again
_TEXT_POINTS = 1_000_000  # plyfile needs seconds for these
_SCALE = 2.0**-7  # coordinates are multiples of it, so that every format holds them exactly
_RGB = ("red", "green", "blue")
_RECORD = np.dtype([*((axis, "<f4") for axis in "xyz"), *((name, "u1") for name in _RGB)])

Writer = Callable[[Path, np.ndarray], None]


class Case(NamedTuple):
    name: str
    file: str
    write: Writer
    baseline: str = "numpy.fromfile"
    read_baseline: Callable[[Path], object] = partial(np.fromfile, dtype=np.uint8)
    is_text: bool = False
    wanted: tuple[str, ...] | None = None


def measure_readers(points: int, folder: Path, cases: Sequence[Case] = ()) -> list[Row]:
    """Write each case in ``folder``, check what is read back, then time it and its baseline.

    A time is the best of several runs from the page cache, with every attribute read unless the
    case says otherwise. Text cases hold at most a million points.
    """
    cloud = _terrain(points)
    rows = []
    for case in cases or _cases():
        vertices = cloud[:_TEXT_POINTS] if case.is_text else cloud
        path = folder / case.file
        try:
            case.write(path, vertices)
            _check(case, path, vertices)
            read = partial(_read, path, case.wanted)
            ours, theirs = _best_times(read, partial(case.read_baseline, path))
        finally:
            path.unlink(missing_ok=True)
        rows.append(timed_row(case.name, len(vertices), ours, (case.baseline, theirs)))
    return rows


def _cases() -> Iterator[Case]:
    import laspy
    from plyfile import PlyData

    yield Case("binary PLY", "little.ply", partial(_write_binary_ply, "little"))
    yield Case("big-endian PLY", "big.ply", partial(_write_binary_ply, "big"))
    yield Case("binary PCD", "cloud.pcd", _write_pcd)
    yield Case("NPY", "cloud.npy", lambda path, vertices: np.save(path, _xyz(vertices)))
    yield Case("KITTI", "cloud.bin", _write_kitti)
    yield Case("LAS", "cloud.las", _write_las)
    yield Case("LAS, positions only", "cloud.las", _write_las, wanted=())
    one_core = partial(laspy.read, laz_backend=laspy.LazBackend.Lazrs)
    yield Case("LAZ", "cloud.laz", _write_las, "laspy on one core", one_core)
    yield Case("ASCII PLY", "ascii.ply", _write_ascii_ply, "plyfile", PlyData.read, is_text=True)
    yield _text_case("clean XYZ", "%.7f %.7f %.7f\n")
    yield _text_case("messy XYZ", "%14.7f\t%14.7f  %14.7f \r\n", b"\r\n# next strip\r\n")
    yield _text_case("padded CSV", "%14.7f, %14.7f, %14.7f\r\n", delimiter=",")
    yield _text_case("quoted CSV", '"%.7f","%.7f","%.7f"\r\n', delimiter=",", quotechar='"')


def _text_case(name: str, row: str, between: bytes = b"", **options: Any) -> Case:
    """Rows in the format ``row``, with ``between`` after each thousand."""
    write, load = partial(_write_text, row, between), partial(np.loadtxt, **options)
    return Case(name, "cloud.txt", write, "numpy.loadtxt", load, is_text=True)


def _terrain(points: int) -> np.ndarray:
    """Rough hills in scan order, which compress about as well as a real survey does."""
    random = np.random.default_rng(0)
    y, x = np.divmod(np.arange(points), math.isqrt(points) + 1)
    z = 20 * np.sin(x / 90) * np.cos(y / 70)
    vertices = np.empty(points, _RECORD)
    for axis, values in zip("xyz", (x / 4, y / 4, z), strict=True):
        vertices[axis] = np.rint((values + random.uniform(0, 0.2, points)) / _SCALE) * _SCALE
    for name in _RGB:
        vertices[name] = 128 + 4 * z + random.integers(0, 16, points)
    return vertices


def _xyz(vertices: np.ndarray) -> np.ndarray:
    return np.stack([vertices[axis] for axis in "xyz"], axis=1)


def _read(path: Path, wanted: tuple[str, ...] | None) -> None:
    with open_cloud(path) as source:
        for _ in source.chunks(wanted):
            pass


def _check(case: Case, path: Path, vertices: np.ndarray) -> None:
    with open_cloud(path) as source:
        xyz = np.concatenate([np.empty((0, 3), np.float32), *(c.xyz for c in source.chunks())])
    expect_rows(case.name, xyz, _xyz(vertices))


def _best_times(*readers: Callable[[], object]) -> list[float]:
    """The readers take turns, so that other load on the machine falls on both."""
    times: list[list[float]] = [[] for _ in readers]
    for _ in range(_REPEATS):
        for reader, taken in zip(readers, times, strict=True):
            if sum(taken) < _PATIENCE:
                start = time.perf_counter()
                reader()
                taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def _write(path: Path, header: bytes, body: np.ndarray) -> None:
    with path.open("wb") as file:
        file.write(header)
        body.tofile(file)


def _write_binary_ply(order: str, path: Path, vertices: np.ndarray) -> None:
    header = ply_header(f"binary_{order}_endian", len(vertices), _RGB)
    _write(path, header, vertices.astype(_RECORD.newbyteorder(">" if order == "big" else "<")))


def _write_pcd(path: Path, vertices: np.ndarray) -> None:
    body = np.zeros(len(vertices), [("xyz", "<f4", 3), ("bgra", "u1", 4)])
    body["xyz"] = _xyz(vertices)
    body["bgra"][:, :3] = np.stack([vertices[name] for name in reversed(_RGB)], axis=1)
    header = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F U\nPOINTS {len(body)}\nDATA binary\n"
    _write(path, header.encode(), body)


def _write_kitti(path: Path, vertices: np.ndarray) -> None:
    _write(path, b"", np.column_stack([_xyz(vertices), vertices["red"] / 255]).astype("<f4"))


def _write_las(path: Path, vertices: np.ndarray) -> None:
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.full(3, _SCALE), np.zeros(3)
    cloud = laspy.LasData(header)
    cloud.xyz = _xyz(vertices).astype(np.float64)
    for name in _RGB:
        cloud[name] = vertices[name].astype(np.uint16) * 257
    cloud.write(path)


def _rows(row: str, vertices: np.ndarray) -> bytes:
    return (row * len(vertices) % tuple(_xyz(vertices).ravel().tolist())).encode()


def _write_ascii_ply(path: Path, vertices: np.ndarray) -> None:
    """With a space at the end of each row, as the Stanford scans and MeshLab have."""
    path.write_bytes(ply_header("ascii", len(vertices)) + _rows("%.7f %.7f %.7f \n", vertices))


def _write_text(row: str, between: bytes, path: Path, vertices: np.ndarray) -> None:
    parts = (vertices[start : start + 1000] for start in range(0, len(vertices), 1000))
    path.write_bytes(between.join(_rows(row, part) for part in parts))
