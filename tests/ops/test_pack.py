"""``pack`` and ``unpack``: every type, background and tile, against plain lookups and NanoVDB."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from tests.grids import build, cloud, copied, own, points_of, probe, references, save
from tests.helpers import assert_same_bytes
from tests.helpers import build as quiet_build
from vdbtool.arrays import pack_bits, to_host, unpack_bits
from vdbtool.errors import VdbtoolError
from vdbtool.formats.nvdb.reader import read_grid
from vdbtool.grid import layout
from vdbtool.grid.access import Depth
from vdbtool.grid.layout import CODE_BITS, LEAF, GridClass, GridType
from vdbtool.grid.order import order_keys
from vdbtool.grid.transform import Transform
from vdbtool.grid.values import has_points
from vdbtool.grid.volume import GridInfo, Leaves, Tiles, Volume
from vdbtool.kernels.device import CPU
from vdbtool.ops.pack import pack
from vdbtool.ops.sphere import make_sphere
from vdbtool.ops.unpack import unpack
from vdbtool.query.validate import validate

VALUE_TYPES = sorted(layout.TREE_TYPES & {*layout.VALUE_DTYPES, GridType.BOOL})
OURS = {
    **{kind: lambda kind=kind: own(kind) for kind in ("points", "index", "float", "fog")},
    "ids": lambda: build(cloud()[0], 0.3, encoding="id", origin=(1, -2, 3), name="é"),
    "empty": lambda: quiet_build(np.empty((0, 3)), 1, channels=["count"], device="cpu"),
    "level set": lambda: make_sphere(30, fog=False, voxel_size=0.5),
    "upper tile": lambda: make_sphere(116, fog=True, center=(191.5,) * 3),
    "no sphere": lambda: make_sphere(1, fog=True),
}


def repacked(grid, backend):
    return pack(unpack(grid, backend), backend).moved(to_host)


@pytest.mark.parametrize("name", OURS)
def test_our_grids_come_back_byte_for_byte(name, backend):
    assert_same_bytes(repacked(OURS[name](), backend), OURS[name]())


def test_nanovdbs_grids_give_the_same_answers(shared, backend):
    rng, paths = np.random.default_rng(0), sorted((shared / "grids").glob("gpu_*.gz"))
    for grid in [*(grid for grid, _ in references(shared)), *map(read_grid, paths)]:
        again, volume = repacked(grid, backend), unpack(grid, CPU)
        corners = [volume.leaves.origins, *(tiles.origins for tiles in volume.tiles.values())]
        near = rng.choice(np.concatenate([*corners, [[0, 0, 0]]]), 3000) + rng.integers(
            -9, 17, (3000, 3)
        )
        found, expected = (probe(g, near.clip(-(2**31), 2**31 - 1)) for g in (again, grid))
        for part in ("active", "level", "value"):
            assert np.array_equal(getattr(found, part), getattr(expected, part)), grid.source
        for name, rows in expected.channels.items():
            assert np.array_equal(found.channels[name], rows)
        if has_points(grid):
            assert np.array_equal(points_of(again)["xyz"], points_of(grid)["xyz"])
        kind = GridType.FLOAT if grid.grid_type in CODE_BITS else grid.grid_type
        assert (again.grid_type, again.name, again.counts) == (kind, grid.name, grid.counts)
        assert (again.transform, again.grid_class) == (grid.transform, grid.grid_class)
        assert again.header["active_voxels"] == grid.header["active_voxels"]
        validate(again)
        assert_same_bytes(again, repacked(grid, CPU))


def random_volume(kind, seed=0):
    """Leaves, one of them empty, and tiles at all three levels, some in nodes of their own."""
    rng, dtype = np.random.default_rng(seed), layout.node_layout(kind).value

    def values(*shape):
        numbers = rng.integers(1, 100, (*shape, *dtype.shape))
        if kind == GridType.BOOL:
            return numbers % 2 == 0
        return (numbers - 50 * (dtype.base.kind != "u")).astype(dtype.base)

    def ordered(*origins):
        origins = np.array(origins, np.int32)
        return origins[order_keys(origins)[0].argsort()]

    origins = ordered(*itertools.product((-8, 0, 128), (-4096, 8), (120,)))
    masks = pack_bits(rng.random((6, 512)) < [[0.5], [0], [1], [0.01], [0.9], [0.1]])
    places = {
        Depth.LOWER: ordered((8, 8, 120), (-16, -4096, 120), (512, 0, 0), (1 << 20, 8, 8)),
        Depth.UPPER: ordered((256, 0, 0), (0, -1 << 20, 128), (-128, 128, 0)),
        Depth.ROOT: ordered((4096, 0, 0), (-8192, 0, 0), (2**31 - 4096, -(2**31), 0)),
    }
    tiles = {d: Tiles(o, np.arange(len(o)) % 3 != 1, values(len(o))) for d, o in places.items()}
    matrix = np.array([[0, -0.5, 0], [0.25, 0, 0.125], [0, 0, 2]])
    transform = Transform(matrix, np.linalg.inv(matrix), np.array([1.0, 2, 3]))
    has_ranges = kind in layout.ORDERED_TYPES - {GridType.HALF}
    info = GridInfo(
        kind, GridClass.UNKNOWN, "test", transform, values(1).tobytes(), None, has_ranges
    )
    leaves = Leaves(origins, masks, *CPU.walk.bit_starts(masks))
    return Volume(info, leaves, values(6, 512), tiles=tiles)


def placed(volume, backend):
    def move(array):
        return None if array is None else backend.asarray(array)

    return replace(
        volume,
        leaves=Leaves(*map(move, volume.leaves[:3]), volume.leaves.voxel_count),
        values=move(volume.values),
        active_values=move(volume.active_values),
        tiles={depth: Tiles(*map(move, tiles)) for depth, tiles in volume.tiles.items()},
    )


@pytest.mark.parametrize("kind", VALUE_TYPES, ids=layout.label)
def test_any_type_background_and_tiles(kind, backend):
    volume = random_volume(kind)
    grid = pack(placed(volume, backend), backend).moved(to_host)
    validate(grid)
    assert_same_bytes(grid, pack(volume, CPU))
    assert_same_bytes(repacked(grid, backend), repacked(grid, CPU))
    voxels = volume.leaves.origins[:, None] + LEAF.slot_offset(np.arange(512))
    found = probe(grid, voxels.reshape(-1, 3))
    assert np.array_equal(found.value, np.concatenate(volume.values))
    assert np.array_equal(found.active, unpack_bits(volume.leaves.masks).ravel())
    for depth, tiles in volume.tiles.items():
        found = probe(grid, tiles.origins + np.int32(depth.span - 1))
        assert (found.level == depth).all() and np.array_equal(found.active, tiles.active)
        assert np.array_equal(found.value, tiles.values)
    outside = probe(grid, [[16, 8, 120], [1024, 0, 0], [0, 0, 9000]])
    assert outside.level.tolist() == [Depth.LOWER, Depth.UPPER, Depth.BACKGROUND]
    assert (outside.value == volume.info.background_value).all() and not outside.active.any()


@pytest.mark.parametrize(
    "kind", [GridType.DOUBLE, GridType.VEC3F, GridType.UINT8], ids=layout.label
)
def test_active_values_stand_in_for_all(kind, backend):
    volume = random_volume(kind)
    active = unpack_bits(volume.leaves.masks)
    volume.values[~active] = volume.info.background_value
    sparse = replace(volume, values=None, active_values=volume.values[active])
    assert_same_bytes(pack(placed(sparse, backend), backend), pack(volume, CPU))


def test_every_node_states_its_range(backend):
    volume = random_volume(GridType.FLOAT)
    volume.values[0, :2], volume.values[2], volume.values[2, 7] = np.nan, 0.0, -0.0
    grid = pack(placed(volume, backend), backend).moved(to_host)
    assert_same_bytes(grid, pack(volume, CPU))
    pairs = zip(volume.values, unpack_bits(volume.leaves.masks), grid.nodes("leaf"), strict=True)
    for values, active, leaf in pairs:
        seen = values[active] if active.any() else [volume.info.background_value]
        assert (leaf["min"], leaf["max"]) == (np.nanmin(seen), np.nanmax(seen))
    assert np.signbit(grid.nodes("leaf")[["min", "max"]][2].tolist()).tolist() == [True, False]
    for level in ("lower", "upper"):
        assert (grid.nodes(level)["min"].min(), grid.nodes(level)["max"].max()) == (-49, 49)


def test_warp_reads_the_tiles_and_the_background(warp, tmp_path):
    volume = random_volume(GridType.FLOAT)
    grid = pack(volume, CPU)
    loaded = warp.Volume.load_from_nvdb(save(grid, tmp_path / "a.nvdb").read_bytes(), "cpu")
    ijk = np.concatenate([*(t.origins for t in volume.tiles.values()), volume.leaves.origins])
    ijk = np.concatenate([ijk, ijk ^ 8]).astype(np.int32)
    from tests.warp_kernels import lookup_floats

    out = warp.empty(len(ijk), dtype=float, device="cpu")
    inputs = [loaded.id, warp.array(ijk, dtype=warp.vec3i, device="cpu"), out]
    warp.launch(lookup_floats, len(ijk), inputs, device="cpu")
    assert out.numpy().tolist() == probe(grid, ijk).value.tolist()


def test_a_root_in_another_order_is_sorted(backend):
    grid = copied(build([[-5000, 0, 0], [1, 2, 3], [9000, 0, 0]], type="float"))
    expected = copied(grid)
    grid.root_table[:] = grid.root_table[::-1].copy()
    assert_same_bytes(repacked(grid, backend), expected)


def test_a_repeated_root_key_is_refused(backend):
    grid = copied(own("float"))
    grid.root_table["key"][1] = grid.root_table["key"][0]
    with pytest.raises(VdbtoolError, match="a root key is repeated"):
        unpack(grid, backend)


def test_a_grids_values_are_views(backend):
    grid = own("fog").moved(lambda data: backend.asarray(data.copy()))
    unpack(grid, backend).values[...] = 7
    assert (grid.moved(to_host).nodes("leaf")["values"] == 7).all()
