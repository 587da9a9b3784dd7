"""Small surveys, and builds of them in this process."""

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from vdbtool.builder.channel_specs import parse_channels
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.selection import selection_of
from vdbtool.grid.layout import Codec
from vdbtool.jobs.build import build_file
from vdbtool.jobs.destination import Destination
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.resources import Resources
from vdbtool.kernels.device import select as select_device


def _write_ply(path, xyz, text=False, **columns):
    columns = dict(zip("xyz", xyz.T, strict=True)) | columns
    vertices = np.rec.fromarrays(list(columns.values()), names=list(columns))
    PlyData([PlyElement.describe(vertices, "vertex")], text=text).write(path)
    return path


@pytest.fixture(scope="session")
def write_ply():
    return _write_ply


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """Three overlapping scans across the origin, so in eight tiles at voxel size 1.

    They have repeated and non-finite points, points on voxel faces, and values that are NaN.
    """
    folder, rng, n = tmp_path_factory.mktemp("survey"), np.random.default_rng(8), 4000
    paths = []
    for number in range(3):
        xyz = rng.normal((6 * number - 6, 0, 0), (9, 9, 2), (n, 3)).astype(np.float32)
        xyz[::7] = np.round(xyz[::7] * 2) / 2
        xyz[5::11] = xyz[5]
        xyz[3::500, number] = np.nan
        heat = rng.normal(0, 10.0 ** rng.integers(-3, 6, n)).astype(np.float32)
        heat[::13] = np.nan
        columns = {name: rng.integers(0, 256, n, np.uint8) for name in ("red", "green", "blue")}
        columns |= {name: rng.normal(size=n).astype(np.float32) for name in ("nx", "ny", "nz")}
        columns |= {"heat": heat, "label": rng.integers(-2, 3, n, np.int8)}
        columns |= {"intensity": rng.integers(0, 60_000, n, np.uint16), "time": rng.random(n)}
        paths.append(_write_ply(folder / f"{number}.ply", xyz, **columns))
    return paths


@pytest.fixture
def build(tmp_path):
    """Builds ``out`` in ``tmp_path``, and gives its bytes and the report."""

    def run(
        paths,
        voxel_size=None,
        *,
        out="out.nvdb",
        channels=(),
        limit=None,
        device="cpu",
        backend=None,
        codec="none",
        checksum=False,
        workers=None,
        scheduler=None,
        progress=None,
        select=None,
        **options,
    ):
        options = BuildOptions(voxel_size, channels=parse_channels(channels), **options)
        destination = Destination(str(tmp_path / out), Codec[codec.upper()], checksum)
        resources = Resources(limit, workers, scheduler, device)
        inputs = Inputs(paths, selection=selection_of(**select or {}))
        job = inputs, options, destination, backend or select_device(device)
        report, _ = build_file(*job, resources=resources, progress=progress)
        return (tmp_path / out).read_bytes(), report

    return run


@pytest.fixture
def same_in_parts(build):
    """Holds a build within 1 MB to the one in memory on the CPU, and gives its report."""

    def check(paths, voxel_size=None, *, device="cpu", limit=10**6, **options):
        expected, whole = build(paths, voxel_size, **options)
        found, report = build(paths, voxel_size, device=device, limit=limit, **options)
        assert (whole.runs, report.runs > 0) == (0, True)
        assert (report[:4], report.dropped) == (whole[:4], whole.dropped)
        assert report.filtered == whole.filtered
        assert found == expected
        return report

    return check
