"""Small point files written from scratch, and reading one whole."""

import io
import struct
from dataclasses import dataclass

import imagecodecs
import laspy
import numpy as np

from vdbtool.formats.clouds.fields import CloudFile
from vdbtool.formats.clouds.opening import open_cloud
from vdbtool.formats.clouds.options import read_options

XYZ = np.array([[0.5, -1.25, 2], [3.75, 4.5, -5], [-6.125, 7, 8.5], [9.25, -10.5, 11.75]])
RGB = np.array([[255, 0, 7], [200, 100, 50], [1, 2, 3], [40, 50, 60]], np.uint8)
NORMALS = np.array([[1, 0, 0], [0, -1, 0], [0, 0.6, 0.8], [-0.8, 0, 0.6]])
PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"}
PLY_TYPES |= {"i4": "int", "u4": "uint", "f4": "float", "f8": "double"}


@dataclass
class Cloud:
    source: CloudFile
    xyz: np.ndarray
    attributes: dict

    def __getitem__(self, name):
        return self.attributes[name]


def read_path(path, wanted=None, size=1 << 20, **options):
    """Every point, having checked each chunk against what the source promised."""
    progress = {"progress": options.pop("progress")} if "progress" in options else {}
    with open_cloud(path, read_options(**options), **progress) as source:
        chunks = list(source.chunks(wanted, size))
    types = {n: t for n, t in source.attributes.items() if wanted is None or n in wanted}
    for chunk in chunks:
        count = len(chunk.xyz)
        assert 0 < count <= size
        assert (chunk.xyz.shape, chunk.xyz.dtype) == ((count, 3), source.position_dtype)
        assert list(chunk.attributes) == list(types)
        for name, values in chunk.attributes.items():
            assert (values.shape, values.dtype) == ((count, *types[name].shape), types[name].base)
            assert values.dtype.isnative
    xyz = np.concatenate([np.empty((0, 3), source.position_dtype), *(c.xyz for c in chunks)])
    assert source.count in (None, len(xyz))
    attributes = {
        name: np.concatenate([np.empty(0, dtype), *(c.attributes[name] for c in chunks)])
        for name, dtype in types.items()
    }
    return Cloud(source, xyz, attributes)


def vertices(xyz=XYZ, dtype="f4", **columns):
    """A structured array. A keyword such as ``red_green_blue`` spreads (n, 3) over three fields."""
    fields = dict(zip("xyz", np.asarray(xyz).astype(dtype).T, strict=True))
    for name, values in columns.items():
        several = np.ndim(values) == 2
        fields |= dict(zip(name.split("_"), values.T, strict=True)) if several else {name: values}
    return np.rec.fromarrays(list(fields.values()), names=list(fields)).view(np.ndarray)


def rows(table, delimiter=" "):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in table.tolist()).encode()


def ply(points, encoding="binary_little_endian", *, count=None, before="", after="", body=None):
    header = f"ply\nformat {encoding} 1.0\n{before}"
    header += f"element vertex {len(points) if count is None else count}\n"
    for name in points.dtype.names:
        header += f"property {PLY_TYPES[points.dtype[name].str[1:]]} {name}\n"
    if body is None:
        stored = points.astype(points.dtype.newbyteorder(">" if "big" in encoding else "<"))
        body = rows(points) if encoding == "ascii" else stored.tobytes()
    return f"{header}{after}end_header\n".encode() + body


def pcd(points, encoding="binary", *, count=None, body=None):
    """Fields named ``pad...`` become padding, and those with a shape have a COUNT."""
    names = points.dtype.names
    types = [points.dtype[name] for name in names]
    header = {
        "VERSION": ["0.7"],
        "FIELDS": ["_" if name.startswith("pad") else name for name in names],
        "SIZE": [dtype.base.itemsize for dtype in types],
        "TYPE": [dtype.base.kind.upper() for dtype in types],
        "COUNT": [dtype.itemsize // dtype.base.itemsize for dtype in types],
        "POINTS": [len(points) if count is None else count],
        "DATA": [encoding],
    }
    if body is None and encoding == "binary_compressed":
        body = compressed(b"".join(points[name].tobytes() for name in names))
    elif body is None:
        body = rows(points) if encoding == "ascii" else points.tobytes()
    lines = "".join(" ".join(map(str, [key, *words])) + "\n" for key, words in header.items())
    return f"# .PCD v0.7\n{lines}".encode() + body


def compressed(data):
    block = imagecodecs.lzf_encode(data, out=2 * len(data) + 16)
    return struct.pack("<II", len(block), len(data)) + block


def las(xyz=XYZ, *, compress=False, version="1.4", point_format=7, prepare=None, **columns):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.125), np.floor(np.asarray(xyz)[0])
    if prepare:
        prepare(header)
    cloud = laspy.LasData(header)
    cloud.xyz = xyz
    for name, values in columns.items():
        cloud[name] = values
    file = io.BytesIO()
    cloud.write(file, do_compress=compress)
    return file.getvalue()


def with_no_data(header):
    """Extra bytes of each kind that may be missing."""
    header.add_extra_dims(
        [
            laspy.ExtraBytesParams("height", "i2", scales=[0.01], offsets=[0], no_data=[-9999]),
            laspy.ExtraBytesParams("species", "u1", no_data=[255]),
            laspy.ExtraBytesParams("treeID", "f8", no_data=[np.finfo("f8").max]),
        ]
    )


def geo_keys(keys):
    """A ``prepare`` that states a coordinate system as GeoTIFF keys."""
    entries = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    data = b"".join(struct.pack("<4H", *entry) for entry in entries)
    return lambda header: header.vlrs.append(laspy.VLR("LASF_Projection", 34735, record_data=data))


def packed_splats(positions, boxes=((0, 0, 0, 2047, 1023, 2047),)):
    ends = "".join(f"property float {end}_{axis}\n" for end in ("min", "max") for axis in "xyz")
    words = np.zeros(len(positions), [("packed_position", "<u4"), ("packed_color", "<u4")])
    words["packed_position"], words["packed_color"] = positions, 0xFF800100
    body = np.array(boxes, "<f4").tobytes() + words.tobytes()
    return ply(words, before=f"element chunk {len(boxes)}\n{ends}", body=body)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def npz(save=np.savez_compressed, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def ptx(table, pose=None):
    """One scan. ``pose`` is a 4 x 4 matrix for column vectors, which PTX stores transposed."""
    matrix = np.eye(4) if pose is None else np.transpose(pose)
    header = b"%d\n1\n" % len(table) + rows(matrix[[3, 0, 1, 2], :3]) + rows(matrix)
    return header + rows(table)


def every_format(xyz=XYZ, rgb=RGB):
    """The same coloured points, by file name."""
    points = vertices(xyz, red_green_blue=rgb)
    colors = dict(zip(("red", "green", "blue"), rgb.T, strict=True))
    lines = rows(points).splitlines(keepends=True)
    return {
        "little.ply": ply(points),
        "big.ply": ply(points, "binary_big_endian"),
        "ascii.ply": ply(points, "ascii"),
        "binary.pcd": pcd(points),
        "ascii.pcd": pcd(points, "ascii"),
        "compressed.pcd": pcd(points, "binary_compressed"),
        "plain.las": las(xyz, **colors),
        "packed.laz": las(xyz, compress=True, **colors),
        "header.csv": b"x,y,z,r,g,b\n" + rows(points, ","),
        "bare.xyz": rows(points),
        "counted.pts": b"%d\n" % len(points) + rows(points),
        "records.npy": npy(points),
        "rows.npy": npy(np.hstack([xyz, rgb])),
        "columns.npy": npy(np.asfortranarray(np.hstack([xyz, rgb]))),
        "arrays.npz": npz(points=xyz, colors=rgb),
        "mesh.obj": b"vn 0 0 1\n" + b"".join(b"v " + row for row in lines) + b"f 1 2 3\n",
        "scan.ptx": ptx(points),
    }
