"""Write the sample clouds beside this script: ``python samples/generate.py``."""

from datetime import date
from pathlib import Path

import laspy
import numpy as np
from laspy.vlrs.known import WktCoordinateSystemVlr
from plyfile import PlyData, PlyElement

GROUND, TREE, BUILDING, WATER = 2, 5, 6, 9  # the classes of the LAS specification
SIDE = 170.0  # metres
CORNER = np.array([512_300.0, 5_412_300.0, 420.0])
ROOM = (0, 0, 0), (12, 8, 3)  # its least corner and its greatest, in metres
FURNITURE = [((3, 5.5, 0), (6, 7, 0.8)), ((9, 5, 0), (9.6, 5.6, 3)), ((11.4, 1, 0), (12, 4, 2))]
HOUSES = [(112, 38, 7, 4.5), (133, 44, 4.5, 7), (121, 58, 8, 4.5), (143, 25, 6, 4), (98, 20, 5, 4)]
UTM_32N = (
    'PROJCS["WGS 84 / UTM zone 32N",GEOGCS["WGS 84",DATUM["WGS_1984",'
    'SPHEROID["WGS 84",6378137,298.257223563]],PRIMEM["Greenwich",0],'
    'UNIT["degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],'
    'PARAMETER["latitude_of_origin",0],PARAMETER["central_meridian",9],'
    'PARAMETER["scale_factor",0.9996],PARAMETER["false_easting",500000],'
    'PARAMETER["false_northing",0],UNIT["metre",1],AUTHORITY["EPSG","32632"]]'
)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def blend(t: np.ndarray, stops: list[tuple[int, int, int]]) -> np.ndarray:
    """Colours along evenly spaced stops, for t from 0 to 1."""
    places = np.linspace(0, 1, len(stops))
    return np.stack([np.interp(t, places, channel) for channel in np.transpose(stops)], axis=-1)


def trefoil(t: np.ndarray) -> np.ndarray:
    ring = 2 + 0.95 * np.cos(3 * t)
    return np.stack([ring * np.cos(2 * t), ring * np.sin(2 * t), 1.1 * np.sin(3 * t)], -1) / 6


def knot(rings: int = 750, around: int = 49, radius: float = 0.053) -> dict[str, np.ndarray]:
    """A tube around a trefoil knot, about one unit wide, with evenly spaced points."""
    fine = np.linspace(0, 2 * np.pi, 20_000)
    arc = np.cumsum(
        np.linalg.norm(np.diff(trefoil(fine), axis=0, prepend=trefoil(fine[:1])), axis=1)
    )
    along = np.arange(rings) / rings
    t = np.interp(along * arc[-1], arc, fine)
    tangent = unit(trefoil(t + 1e-4) - trefoil(t - 1e-4))
    side = unit(np.cross(tangent, (0, 0, 1)))
    up = np.cross(side, tangent)
    angle = (np.arange(around) + np.arange(rings)[:, None] % 2 / 2) * 2 * np.pi / around
    normal = np.cos(angle)[..., None] * side[:, None] + np.sin(angle)[..., None] * up[:, None]
    xyz = trefoil(t)[:, None] + radius * normal
    stops = [(255, 190, 60), (245, 95, 70), (190, 60, 150), (80, 90, 215), (35, 185, 190)]
    color = blend(along, [*stops, (130, 210, 110), stops[0]]).repeat(around, axis=0)
    return {
        **components(("x", "y", "z"), xyz, np.float32),
        **components(("nx", "ny", "nz"), normal, np.float32),
        **components(("red", "green", "blue"), color.round(), np.uint8),
    }


def components(names: tuple[str, ...], values: np.ndarray, dtype: type) -> dict[str, np.ndarray]:
    return dict(zip(names, values.reshape(-1, 3).astype(dtype).T, strict=True))


def land(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The height above the water of two hills, with a river that winds past them."""
    hills = 34 * np.exp(-((x - 42) ** 2 + (y - 128) ** 2) / 2300)
    hills += 19 * np.exp(-((x - 132) ** 2 + (y - 148) ** 2) / 1300)
    ripples = np.sin(x / 9 + 1.7 * np.sin(y / 14)) * np.cos(y / 11 - np.sin(x / 16))
    river = y - (22 + 0.48 * x + 13 * np.sin(x / 19))
    return 2.5 + hills * (1 + 0.09 * ripples) + 0.5 * ripples - 8.5 * np.exp(-((river / 10) ** 2))


def lattice(spacing: float, *ranges: tuple[float, float]) -> list[np.ndarray]:
    axes = [np.linspace(low, high, round((high - low) / spacing) + 1) for low, high in ranges]
    return [axis.ravel() for axis in np.meshgrid(*axes)]


def house(spacing: float, x: float, y: float, half_x: float, half_y: float) -> np.ndarray:
    """Four walls under a gabled roof whose ridge runs along the longer side."""
    u, v, w = lattice(spacing, (-half_x, half_x), (-half_y, half_y), (0, 10))
    roof = 4.5 + 0.8 * (min(half_x, half_y) - abs(v if half_x > half_y else u))
    wall = (abs(u) == half_x) | (abs(v) == half_y)
    shell = (w <= roof) & (wall | (w > roof - 1.5 * spacing))
    return np.stack([x + u, y + v, land(np.array(x), np.array(y)) - 1 + w], axis=1)[shell]


def conifer(spacing: float, x: float, y: float, height: float) -> np.ndarray:
    """A cone, covered evenly by a sunflower spiral."""
    radius = 0.28 * height
    turn = np.arange(round(1.25 * np.pi * radius * height / spacing**2))
    down, angle = np.sqrt(turn / len(turn)), turn * np.pi * (3 - np.sqrt(5))
    z = land(np.array(x), np.array(y)) + height * (1 - down)
    return np.stack([x + radius * down * np.cos(angle), y + radius * down * np.sin(angle), z], 1)


def forest(spacing: float) -> np.ndarray:
    random = np.random.default_rng(7)
    sites: list[tuple[float, float]] = []
    for x, y in random.uniform(5, SIDE - 5, (600, 2)):
        clear = all(np.hypot(x - u, y - v) > 8 for u, v in sites)
        if clear and 4.5 < land(x, y) < 17 and len(sites) < 44:
            sites.append((x, y))
    return np.concatenate([conifer(spacing, x, y, random.uniform(8, 13)) for x, y in sites])


def valley(spacing: float) -> dict[str, np.ndarray]:
    """A village by a river, as an aerial survey in UTM coordinates would record it."""
    x, y = lattice(spacing, (0, SIDE), (0, SIDE))
    surface = np.stack([x, y, land(x, y).clip(min=0)], axis=1)
    parts = {
        GROUND: surface[surface[:, 2] > 0],
        WATER: surface[surface[:, 2] == 0],
        TREE: forest(spacing),
        BUILDING: np.concatenate([house(spacing, *plan) for plan in HOUSES]),
    }
    xyz = np.concatenate(list(parts.values()))
    classes = np.repeat(list(parts), [len(part) for part in parts.values()])
    color = paint(xyz, classes)
    return {
        **components(("x", "y", "z"), (xyz + CORNER).round(2), np.float64),
        "intensity": (color @ (3, 6, 1)).astype(np.uint16),
        "classification": classes.astype(np.uint8),
        **components(("red", "green", "blue"), color.round() * 257, np.uint16),
    }


def paint(xyz: np.ndarray, classes: np.ndarray) -> np.ndarray:
    z = xyz[:, 2]
    above = z - land(xyz[:, 0], xyz[:, 1])
    slopes = [(140, 178, 88), (104, 152, 76), (146, 146, 96), (150, 136, 120), (240, 240, 236)]
    colors = {
        GROUND: np.where(z[:, None] < 0.9, (218, 204, 160), blend(z / 37, slopes)),
        WATER: blend(above / 4.5, [(116, 188, 206), (44, 110, 172)]),
        TREE: blend(above / 13, [(26, 76, 52), (84, 146, 78)]),
        BUILDING: np.where(above[:, None] < 3.2, (238, 228, 208), (192, 84, 60)),
    }
    return np.select([classes[:, None] == number for number in colors], list(colors.values()))


def room_scan(step: int) -> tuple[np.ndarray, np.ndarray]:
    """A lidar's x, y, z and intensity in a furnished room that someone crosses; and its pose."""
    place, turn = np.array([2 + 1.9 * step, 3 + 0.4 * step, 1.2]), 0.5 * step
    c, s = np.cos(turn), np.sin(turn)
    pose = np.column_stack([[[c, -s, 0], [s, c, 0], [0, 0, 1]], place]).round(9)
    up, around = np.meshgrid(np.linspace(-1.1, 1.1, 32), np.arange(180) * np.pi / 90, indexing="ij")
    beams = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], -1)
    beams = beams.reshape(-1, 3)
    walker = ((9 - 2 * step, 1, 0), (9.5 - 2 * step, 1.5, 1.8))
    with np.errstate(divide="ignore"):
        faces = (np.array([ROOM, *FURNITURE, walker])[:, :, None] - place) / (beams @ pose[:, :3].T)
    enter, leave = faces.min(axis=1).max(axis=2), faces.max(axis=1).min(axis=2)
    reach = np.where((enter > 0) & (enter < leave), enter, leave[0])
    intensity = 0.2 + 0.15 * reach.argmin(axis=0)
    return np.column_stack([(beams * reach.min(axis=0)[:, None]).round(3), intensity]), pose


def write_room(folder: Path, scans: int = 4) -> None:
    """As KITTI lays a sequence out: a file of floats for each scan, and a line for each pose."""
    folder.mkdir(exist_ok=True)
    points, poses = zip(*map(room_scan, range(scans)), strict=True)
    for step, scan in enumerate(points):
        (scan + 0.0).astype("<f4").tofile(folder / f"{step:06}.bin")
    np.savetxt(folder / "poses.txt", np.reshape(poses, (-1, 12)) + 0.0, "%.9g")


def write_ply(path: Path, columns: dict[str, np.ndarray], comment: str) -> None:
    vertices = np.rec.fromarrays(list(columns.values()), names=list(columns))
    PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<", comments=[comment]).write(
        path
    )


def write_laz(path: Path, columns: dict[str, np.ndarray]) -> None:
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales, header.offsets = np.full(3, 0.01), CORNER
    header.creation_date = date(2026, 1, 1)  # so that every run writes the same bytes
    header.global_encoding.wkt = True
    header.vlrs.append(WktCoordinateSystemVlr(UTM_32N))
    cloud = laspy.LasData(header)
    for name, values in columns.items():
        setattr(cloud, name, values)
    cloud.return_number[:] = cloud.number_of_returns[:] = 1
    cloud.write(path)


if __name__ == "__main__":
    folder = Path(__file__).parent
    write_ply(folder / "knot.ply", knot(), "A trefoil knot, from vdbtool's samples")
    terrain = {k: v for k, v in valley(1.0).items() if k not in ("red", "green", "blue")}
    write_ply(folder / "terrain.ply", terrain, "An imaginary valley in UTM zone 32N, in metres")
    write_laz(folder / "survey.laz", valley(0.4))
    write_room(folder / "room")
