"""Meshes of level sets, fog and active voxels."""

from itertools import product

import numpy as np
import pytest

import vdbtool
from tests.grids import build, own, references, with_root_reversed
from tests.meshes import area, assert_closed, crosses, sides, volume
from vdbtool.arrays import pack_bits, to_host
from vdbtool.errors import TooLargeError, UsageError, VdbtoolError, VdbtoolWarning
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import INT32_MAX, GridClass, GridType
from vdbtool.grid.transform import INDEX_SPACE, Transform
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.cube_cases import case_table
from vdbtool.kernels.device import CPU
from vdbtool.kernels.meshing import MARGIN
from vdbtool.ops.pack import pack
from vdbtool.ops.sphere import make_sphere
from vdbtool.query.mesh import find_mesh

FOG, LEVEL_SET, UNKNOWN = GridClass.FOG_VOLUME, GridClass.LEVEL_SET, GridClass.UNKNOWN


def mesh_of(grid, backend, iso=None, channels=()):
    """On the host. A GPU must give the CPU's bytes."""
    mesh = find_mesh(grid, backend, iso, channels)
    arrays = [to_host(array) for array in (*mesh[:3], *mesh.channels.values())]
    if backend.is_gpu:
        twin = find_mesh(grid, CPU, iso, channels)
        for ours, theirs in zip(arrays, (*twin[:3], *twin.channels.values()), strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            assert ours.tobytes() == theirs.tobytes()
    return type(mesh)(*arrays[:3], dict(zip(mesh.channels, arrays[3:], strict=True)), mesh.iso)


def dense_grid(values, active, kind=FOG, corner=-8, background=0, transform=INDEX_SPACE):
    """A float grid of a cube of whole blocks. Those that are uniform and active are tiles."""
    side = len(values) // 8
    values, active = (
        array.reshape((side, 8) * 3).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 512)
        for array in (np.float32(values), active)
    )
    origins = (8 * np.indices((side,) * 3).reshape(3, -1).T + corner).astype(np.int32)
    ordered = CPU.leaves.unite(origins, np.ones((len(origins), 8), np.uint64)).origins
    order = CPU.leaves.find(ordered, origins).argsort()
    values, active = values[order], active[order]
    is_tile = (active & (values == values[:, :1])).all(axis=1)
    masks, tiles = pack_bits(active[~is_tile]), {}
    if is_tile.any():
        tiles[Depth.LOWER] = Tiles(ordered[is_tile], active[is_tile, 0], values[is_tile, 0])
    leaves = Leaves(ordered[~is_tile], masks, *CPU.walk.bit_starts(masks))
    info = GridInfo(GridType.FLOAT, kind, "", transform, np.float32(background).tobytes())
    return pack(Volume(info, leaves, values[~is_tile], tiles=tiles), CPU)


def tiled_grid(tiles):
    """Fog of nothing but tiles: (depth, origin, value), each depth's in order."""
    nothing = CPU.leaves.unite(np.empty((0, 3), np.int32), np.empty((0, 8), np.uint64))
    by_depth = {}
    for depth in {tile[0] for tile in tiles}:
        _, origins, values = zip(*(tile for tile in tiles if tile[0] == depth), strict=True)
        by_depth[depth] = Tiles(np.int32(origins), np.ones(len(values), bool), np.float32(values))
    info = GridInfo(GridType.FLOAT, FOG, "", INDEX_SPACE)
    return pack(Volume(info, nothing, np.empty((0, 512), np.float32), tiles=by_depth), CPU)


def crossings(values, iso, corner):
    """Where a dense array, with zeros around it, crosses ``iso`` along its edges."""
    values, found = np.pad(np.float64(values), 1), []
    for step in np.eye(3, dtype=int):
        after = np.roll(values, -step, axis=(0, 1, 2))
        where = (values > iso) != (after > iso)
        share = ((iso - values[where]) / (after - values)[where]).clip(MARGIN, 1 - MARGIN)
        found.append(np.argwhere(where) + corner - 1 + share[:, None] * step)
    return np.concatenate(found)


def in_order(vertices):
    return vertices[np.lexsort(np.vstack([np.floor(vertices.T), np.ceil(vertices.T)]))]


def distances(radius=7.3):
    return np.linalg.norm(np.indices((24,) * 3).T - [11.2, 11.5, 11.9], axis=3).T - radius


def test_each_case_uses_just_its_crossed_edges():
    counts, edges = case_table()
    for case in range(256):
        starts = [(axis, c) for axis, c in product(range(3), range(8)) if not c & 4 >> axis]
        crossed = {8 * a + c for a, c in starts if (case >> c ^ case >> (c | 4 >> a)) & 1}
        assert set(edges[case, : counts[case]].ravel()) == crossed


def test_every_pair_of_cubes_is_closed(backend):
    """All 4,096 ways to fill two cubes that share a face, along each axis."""
    pair, places = np.indices((3, 2, 2)).reshape(3, -1).T, np.indices((16,) * 3).reshape(3, -1).T
    pattern, voxel = np.nonzero(np.arange(4096)[:, None] >> np.arange(12) & 1)
    ijk = places[pattern] * (4, 3, 3) + pair[voxel] - 21
    for turn in range(3):
        mesh = mesh_of(build(np.roll(ijk, turn, axis=1), type="index"), backend)
        forward, backward = map(np.sort, sides(mesh.triangles))
        assert np.array_equal(forward, backward) and np.diff(forward).all()


@pytest.mark.parametrize("seed, corner", [(0, -8), (1, 120), (2, -4104)])
def test_random_fog_is_closed_and_has_a_vertex_at_each_crossing(backend, seed, corner):
    """A third of the values are exactly ``iso``, and some blocks are tiles."""
    random = np.random.default_rng(seed)
    values = random.integers(1, 4, (24,) * 3) * (random.random((24,) * 3) < 0.8)
    for x, y, z in 8 * np.argwhere(random.random((3, 3, 3)) < 0.5):
        values[x : x + 8, y : y + 8, z : z + 8] = random.integers(0, 4)
    mesh = mesh_of(dense_grid(np.where(values, values, 9), values > 0, corner=corner), backend)
    assert mesh.iso == 2
    assert_closed(mesh.vertices, mesh.triangles)
    assert volume(mesh.vertices, mesh.triangles) > 0
    assert np.allclose(in_order(mesh.vertices), in_order(crossings(values, 2, corner)), 0, 1e-9)
    assert np.allclose(np.linalg.norm(mesh.normals, axis=1), 1)


@pytest.mark.parametrize(
    "fog, half_width, iso", [(0, 3, None), (0, 1.1, 0), (0, 3, 0.5), (1, 3, 0.5)]
)
def test_a_sphere_has_its_volume_area_and_normals(backend, fog, half_width, iso):
    centre = np.array([64.0, -0.25, 3])
    grid = make_sphere(10, fog=bool(fog), center=centre, voxel_size=0.5, half_width=half_width)
    mesh, radius = mesh_of(grid, backend, iso), 10 - 0.75 if fog else 10 + (iso or 0)
    assert_closed(mesh.vertices, mesh.triangles)
    assert volume(*mesh[:2]) == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.01)
    assert area(*mesh[:2]) == pytest.approx(4 * np.pi * radius**2, rel=0.01)
    assert np.abs(np.linalg.norm(mesh.vertices - centre, axis=1) - radius).max() < 0.01
    assert np.abs(mesh.normals - (mesh.vertices - centre) / radius).max() < 0.03


@pytest.mark.parametrize("mirror", [1, -1])
def test_triangles_and_normals_face_outward_under_any_transform(backend, mirror):
    matrix = np.array([[0.6, -1.6, 0.1], [0.8, 1.2, 0], [0, 0.3, 0.5 * mirror]])
    transform, d = Transform(matrix, np.linalg.inv(matrix), np.array([5e5, 5e6, 9])), distances()
    plain, moved = (
        mesh_of(dense_grid(d, abs(d) < 3, LEVEL_SET, -8, 3, t), backend)
        for t in (INDEX_SPACE, transform)
    )
    assert np.array_equal(moved.vertices, transform.to_world(plain.vertices))
    assert volume(*moved[:2]) == pytest.approx(volume(*plain[:2]) * abs(np.linalg.det(matrix)))
    faces = crosses(*moved[:2])
    cosines = (faces * moved.normals[moved.triangles[:, 0]]).sum(1) / np.linalg.norm(faces, axis=1)
    assert cosines.min() > 0 and cosines.mean() > 0.99


def test_an_open_sheet_stays_open(backend):
    x, y, z = np.indices((16,) * 3)
    d, active = z - 7.25, (abs(z - 7.25) < 3) & (x > 2) & (x < 12) & (y < 9)
    mesh = mesh_of(dense_grid(np.where(active, d, 3), active, LEVEL_SET, 0, 3), backend)
    assert len(mesh.vertices) == 9 * 9 and area(*mesh[:2]) == 8 * 8
    assert (mesh.vertices[:, 2] == 7.25).all() and (mesh.normals == [0, 0, 1]).all()


def test_a_level_set_with_holes_has_no_stray_vertices(backend):
    random = np.random.default_rng(3)
    values, active = random.normal(size=(16,) * 3), random.random((16,) * 3) < 0.9
    values[random.random(values.shape) < 0.01] = np.nan
    mesh = mesh_of(dense_grid(values, active, LEVEL_SET, -8, 3), backend)
    assert np.array_equal(np.unique(mesh.triangles), np.arange(len(mesh.vertices)))
    for rounded in (np.floor, np.ceil):
        ends = tuple(rounded(mesh.vertices).astype(int).T + 8)
        assert (active & (values == values))[ends].all()
    assert len(mesh.vertices) > 1000 and np.allclose(np.linalg.norm(mesh.normals, axis=1), 1)


def test_the_inside_is_the_side_that_the_background_is_not(backend):
    d = distances()
    sphere = mesh_of(dense_grid(d.clip(-3, 3), abs(d) < 3, LEVEL_SET, -8, 3), backend)
    for values, active, background in [
        (d.clip(-3, 3), abs(d) < 3, 3),  # a level set that does not say so
        (np.where(d < 3, d, -7), d < 3, 3),  # with values left over in inactive voxels
        (-d, d < 3, -3),
    ]:
        mesh = mesh_of(dense_grid(values, active, UNKNOWN, -8, background), backend, 0)
        assert np.array_equal(mesh.vertices, sphere.vertices)
        assert np.array_equal(mesh.triangles, sphere.triangles)


def test_a_level_set_with_no_class_is_meshed_at_zero_though_its_band_is_lopsided(backend):
    d = distances()
    active = (d > -1.5) & (d < 3)
    values = np.where(active, d, 3 * np.sign(d))
    mesh, sphere = (
        mesh_of(dense_grid(values, active, kind, -8, 3), backend) for kind in (UNKNOWN, LEVEL_SET)
    )
    assert mesh.iso == 0 and np.array_equal(mesh.vertices, sphere.vertices)


def test_values_that_are_not_finite_leave_fog_closed(backend):
    extremes = [np.nan, np.inf, -np.inf, 3e38, 1e-44, 0, -1e-44]
    values = np.random.default_rng(4).choice(extremes, (8,) * 3)
    mesh = mesh_of(dense_grid(values, np.ones(values.shape, bool)), backend, 0)
    assert_closed(mesh.vertices, mesh.triangles)
    assert np.allclose(np.linalg.norm(mesh.normals, axis=1), 1)


def test_tiles_are_meshed_at_their_faces(backend):
    tiles = [(Depth.UPPER, (0, 0, 0), 4), (Depth.LOWER, (0, 0, 128), 4)]
    mesh = mesh_of(tiled_grid([*tiles, (Depth.LOWER, (128, 128, 0), 4)]), backend)
    assert mesh.iso == 2 and len(mesh.vertices) == 6 * 128**2 + (4 + 6) * 8**2
    assert np.array_equal(*map(np.sort, sides(mesh.triangles)))
    assert volume(*mesh[:2]) == pytest.approx(128**3 + 2 * 8**3, rel=2e-4)
    assert not len(mesh_of(tiled_grid([(Depth.ROOT, (0, 0, 0), 1)]), backend, 2).vertices)


@pytest.mark.parametrize("kind", ["index", "points"])
def test_vertices_take_the_channels_of_the_voxel_inside(backend, kind):
    grid = vdbtool.Grid(own(kind))
    mesh = mesh_of(with_root_reversed(own(kind)), backend, channels=["count"])
    assert mesh.iso is None and list(mesh.channels) == ["color", "count"]
    assert_closed(mesh.vertices, mesh.triangles)
    rows = np.maximum(*(grid.index(f(mesh.vertices).astype(int)) for f in (np.floor, np.ceil)))
    assert np.array_equal(mesh.channels["count"], grid.channels["count"][rows])
    if kind == "index":
        colors = grid.channels["color"]
    else:
        counts = grid.channels["count"].astype(int)
        [array] = (array for array in own(kind).arrays if array.name == "color")
        colors = own(kind).rows(array)[counts.cumsum() - counts]
    assert np.array_equal(mesh.channels["color"], colors[rows])


def test_an_empty_grid_has_an_empty_mesh(backend):
    mesh = mesh_of(vdbtool.Grid(own("index")).filter("count < 0")._buffer, backend)
    assert [array.shape for array in mesh[:3]] == [(0, 3)] * 3
    assert mesh.channels["color"].shape == (0, 3)


def test_every_type_of_grid(backend, shared):
    meshed = set()
    for grid, _ in references(shared):
        if int(grid.header["active_voxels"]) > 1 << 20:
            continue
        try:
            mesh = mesh_of(grid, backend)
        except VdbtoolError as error:
            assert "32-bit range" in str(error)
            continue
        if len(mesh.triangles):
            meshed.add(grid.grid_type)
            assert np.array_equal(*map(np.sort, sides(mesh.triangles))), grid.source
            assert volume(*mesh[:2]) > 0, grid.source
    assert len(meshed) >= 15


def test_faults(backend, monkeypatch):
    with pytest.raises(UsageError, match="finite"):
        find_mesh(own("fog"), backend, np.nan)
    with pytest.raises(VdbtoolError, match="its type is index; leave it out"):
        find_mesh(own("index"), backend, 1)
    with pytest.raises(VdbtoolError, match="no channel 'z'; it has 'count', 'color'"):
        find_mesh(own("index"), backend, channels=["z"])
    with pytest.raises(VdbtoolError, match="32-bit range"):
        find_mesh(build([[0.0, INT32_MAX, 0]], type="index"), backend)
    with pytest.raises(VdbtoolError, match="damaged grid: its transform and the inverse"):
        flat = Transform(np.eye(3), np.diag([1.0, 1, 0]), np.zeros(3))
        find_mesh(dense_grid(distances(), distances() < 0, transform=flat), backend)
    with pytest.warns(VdbtoolWarning, match="within ±2, so this one may have holes"):
        find_mesh(make_sphere(5, fog=False), backend, -2.5)
    with pytest.warns(VdbtoolWarning, match="half-width of only 1, in voxels, so the mesh may"):
        find_mesh(build([[0.0, 0, 0]], 0.1, type="level-set", half_width=1), backend)
    for room, what in (1000, "finding the surface"), (10**5, r"a mesh of \d,\d+ vertices"):
        monkeypatch.setattr(backend, "has_room", lambda size, room=room: size < room)
        with pytest.raises(TooLargeError, match=f"{what} would take [0-9.]+ kB, and"):
            find_mesh(own("index"), backend)
    with pytest.raises(TooLargeError, match="100,663,296 or more faces of its tiles would take 16"):
        find_mesh(tiled_grid([(Depth.ROOT, (0, 0, 0), 1)]), backend)
