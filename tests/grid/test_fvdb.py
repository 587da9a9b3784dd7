"""fVDB's features are a channel. The grids here are laid out as its writer does it."""

import numpy as np
import pytest

import vdbtool
from tests.helpers import build
from vdbtool.grid.blind import new_array
from vdbtool.grid.layout import BlindClass, GridClass, GridType
from vdbtool.grid.volume import Column, Volume
from vdbtool.kernels.device import CPU
from vdbtool.ops.pack import pack
from vdbtool.ops.unpack import unpack
from vdbtool.query.validate import validate

IJK = [[-6, 8, -12], [0, 0, 1], [0, 0, 2]]
FEATURES = np.arange(1, 19).reshape(3, 6)


def saved_by_fvdb(rows, type_name=None, shape=None):
    shape = rows.shape if shape is None else shape
    content = np.array([len(shape), *shape], "<i8").tobytes() + rows.tobytes()
    content = np.frombuffer(content + bytes(-len(content) % 32), np.uint8)
    name = "fvdb_jdata" + (type_name or rows.dtype.name)
    array = new_array(name, content.dtype, len(content), BlindClass.UNKNOWN)
    volume = unpack(build(IJK, 1, type="index", device="cpu"), CPU)
    info = volume.info._replace(grid_class=GridClass.TENSOR_GRID, notes=None)
    column = Column(array._replace(item_type=GridType.UNKNOWN), content)
    return pack(Volume(info, volume.leaves, columns=[column]), CPU)


@pytest.mark.parametrize(
    ("rows", "type_name", "expected"),
    [
        (FEATURES.astype("f4"), None, FEATURES.astype("f4")),
        (FEATURES.astype("f2").reshape(3, 2, 3), None, FEATURES.astype("f4")),
        (FEATURES[:, :3].astype("i1"), None, FEATURES[:, :3].astype("i1")),
        (FEATURES[:, :1] > 1, None, np.array([0, 1, 1], "u1")),
        ((FEATURES.astype("f4").view("u4") >> 16).astype("u2"), "bfloat16", FEATURES.astype("f4")),
    ],
)
def test_features_belong_to_their_voxels(device, rows, type_name, expected):
    validate(buffer := saved_by_fvdb(rows, type_name))
    grid = vdbtool.Grid(buffer).to(device)
    found = grid.probe([*IJK, [9, 9, 9]]).channels["features"]
    np.testing.assert_array_equal(found[:3], expected, strict=True)
    assert not found[3].any()
    blends = grid.probe([[0, 0, 1.5], [0, 0, 0.5]], sample="linear").channels["features"]
    np.testing.assert_array_equal(blends, [(expected[1] + expected[2]) / 2, expected[1] / 2])
    assert grid.stats()["channels"][0]["min"] == expected.min(axis=0).tolist()


def test_features_stay_beside_a_new_channel_or_give_way_to_it():
    grid, own = vdbtool.Grid(saved_by_fvdb(FEATURES)), np.array([7, 8, 9])
    found = grid.with_channel("own", own).probe(IJK).channels
    assert (found["features"].tolist(), found["own"].tolist()) == (FEATURES.tolist(), [7, 8, 9])
    replaced = grid.with_channel("features", own)
    assert [channel["components"] for channel in replaced.stats()["channels"]] == [1]


@pytest.mark.parametrize(
    ("shape", "message"),
    [((), "no shape"), ((3, -6), "no shape"), ((2, 9), "2 rows for 3"), ((3, 60), "shorter")],
)
def test_a_wrong_shape_is_damage(shape, message):
    with pytest.raises(vdbtool.VdbtoolError, match=f"damaged grid: .*fvdb_jdataint64.*{message}"):
        validate(saved_by_fvdb(FEATURES, shape=shape))


@pytest.mark.parametrize("rows", [np.zeros((3, 1025), "f4"), np.zeros((3, 2), "c8")])
def test_features_that_no_channel_holds_stay_an_array(rows):
    validate(grid := saved_by_fvdb(rows))
    assert (len(grid.channels), len(grid.arrays)) == (0, 1)
