import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.formats.clouds.files import read_path


@pytest.fixture(scope="module")
def generator(samples):
    return runpy.run_path(samples / "generate.py")


@pytest.mark.parametrize(
    ("name", "recipe", "attributes"),
    [
        ("knot.ply", ["knot"], {"color", "normal"}),
        ("terrain.ply", ["valley", 1.0], {"classification", "intensity"}),
        ("survey.laz", ["valley", 0.4], {"classification", "intensity", "color"}),
    ],
)
def test_a_sample_is_what_its_generator_makes(name, recipe, attributes, samples, generator):
    columns = generator[recipe[0]](*recipe[1:])
    cloud = read_path(samples / name)
    step = 0.011 if recipe[0] == "valley" else 1e-6  # rounding may differ between platforms
    assert_allclose(cloud.xyz, np.column_stack([columns[a] for a in "xyz"]), rtol=0, atol=step)
    assert attributes <= set(cloud.attributes)
    assert cloud.source.crs == (generator["UTM_32N"] if name == "survey.laz" else None)


def test_the_room_is_what_its_generator_makes(samples, generator):
    poses = np.loadtxt(samples / "room/poses.txt")
    for step, pose in enumerate(poses):
        points, own = generator["room_scan"](step)
        assert_allclose(read_path(samples / f"room/{step:06}.bin").xyz, points[:, :3], atol=0.0011)
        assert_allclose(pose, own.ravel(), atol=1e-8)
