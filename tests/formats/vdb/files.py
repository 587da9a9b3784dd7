"""Small ``.vdb`` files, put together byte by byte, with none of vdbtool's own code."""

import struct
import zlib
from typing import NamedTuple

import numpy as np
from imagecodecs import blosc_encode

ZIP, ACTIVE_ONLY, BLOSC = 1, 2, 4
DTYPES = dict(float="<f4", double="<f8", int32="<i4", vec3s="3<f4", vec3i="3<i4")
DTYPES |= dict(ptdataidx32="<u4")
BACKGROUND = 3


def string(text):
    return struct.pack("<I", len(text.encode())) + text.encode()


def metadata(items):
    entries = [string(name) + string("string") + string(text) for name, text in items.items()]
    return struct.pack("<I", len(entries)) + b"".join(entries)


def mask(slots):
    return np.packbits(slots, bitorder="little").tobytes()


def blosc(content):
    return bytes(blosc_encode(content, 9, compressor="lz4", typesize=4, blocksize=len(content)))


def scale_map(size=0.5):
    return string("UniformScaleMap") + struct.pack("<15d", *[size] * 15)


FRUSTUM = string("NonlinearFrustumMap") + bytes(64) + scale_map()


class Stored(NamedTuple):
    """A grid as a file has it."""

    name: str
    tree_type: str
    body: bytes
    parent: str = ""


def vdb(*grids, offsets=True, version=224):
    content = struct.pack("<qIIIB", 0x56444220, version, 10, 0, offsets) + b"0" * 36
    content += metadata({"crs": "EPSG:32610"}) + struct.pack("<i", len(grids))
    for grid in grids:
        content += string(grid.name) + string(grid.tree_type) + string(grid.parent)
        start = len(content) + 24
        content += struct.pack("<3q", start, 0, (start + len(grid.body)) * offsets) + grid.body
    return content


def head(flags, transform=None, **items):
    return struct.pack("<I", flags) + metadata(items) + (transform or scale_map())


class Blocks(NamedTuple):
    dtype: np.dtype
    flags: int
    half: bool = False

    def value(self, number):
        return np.full(1, number, self.dtype).tobytes()

    def block(self, values, active, mode=0, second=None):
        """In modes 2, 4 and 5 the stated values are 7 and 8."""
        start = bytes([mode]) + b"".join(map(self.value, {2: [7], 4: [7], 5: [7, 8]}.get(mode, [])))
        start += mask(second) if mode in (3, 4, 5) else b""
        stored = values[active] if self.flags & ACTIVE_ONLY and mode < 6 else values
        data = stored.astype("<f2" if self.half else self.dtype.base).tobytes()
        if not self.flags & (ZIP | BLOSC) or (self.half and not data):
            return start + data
        packed = data and (blosc(data) if self.flags & BLOSC else zlib.compress(data))
        return start + struct.pack("<q", len(packed)) + packed

    def topology(self, uppers, background):
        """``uppers`` gives the masks of the first few leaves of each one's first lower node."""
        content = struct.pack("<I", 1) + self.value(background) + struct.pack("<II", 0, len(uppers))
        for origin, masks in uppers.items():
            content += struct.pack("<3i", *origin)
            for slots, children in ((32**3, 1), (16**3, len(masks))):
                values, none = np.full(slots, background, self.dtype), np.zeros(slots, bool)
                content += mask(np.arange(slots) < children) + mask(none) + self.block(values, none)
            content += b"".join(map(mask, masks))
        return content


def volume(name="a", kind="float", flags=6, half=False, origins=((0, 0, 0),), **items):
    """A grid, and the voxels, values and states of its leaves. Those have every mode in turn."""
    blocks, random = Blocks(np.dtype(DTYPES[kind]), flags, half), np.random.default_rng(0)
    masks, data, voxels, answers = {}, b"", [], []
    pairs = [(3, 3), (-3, -3), (7, 7), (-3, 3), (7, 3), (7, 8), (1, 2)]
    for origin in sorted(origins):
        masks[origin] = [random.permutation(512) < count for count in [200] * 6 + [512, 0, 3]]
        for leaf, active in enumerate(masks[origin]):
            second, mode = random.random(512) < 0.5, leaf % 7
            values = random.integers(10, 14, (512, *blocks.dtype.shape))
            values.T[..., ~active] = np.take(pairs[mode], second[~active])
            data += mask(active) + blocks.block(values, active, mode, second)
            voxels.append(np.indices((8, 8, 8)).reshape(3, -1).T + origin + (0, 0, 8 * leaf))
            answers.append((values, active))
    topology = blocks.topology({origin: masks[origin] for origin in origins}, BACKGROUND)
    tree_type = f"Tree_{kind}_5_4_3" + "_HalfFloat" * half
    stored = Stored(name, tree_type, head(flags, **items) + topology + data)
    return stored, np.concatenate(voxels), *map(np.concatenate, zip(*answers, strict=True))


#: Three leaves along z. The second has no points, and the third's voxel is inactive.
POINT_COUNTS = np.zeros((3, 512), np.uint32)
POINT_COUNTS[0, [0, 73]], POINT_COUNTS[2, 1] = (2, 1), 2
OFFSETS = np.arange(-7, 8, dtype="<f4").reshape(5, 3) / 16
XYZ = (np.array([[0, 0, 0]] * 2 + [[1, 1, 1]] + [[0, 0, 17]] * 2) + OFFSETS) * 0.5
COLORS = np.arange(15, dtype="u1").reshape(5, 3) * 17
ATTRIBUTES = {
    "P": ("vec3s", "null", OFFSETS),
    "Cd": ("vec3s", "ufxpt8", COLORS),
    "x": ("int8", "null", np.array([-4, -4, -4, 5, 6], "i1")),
    "__group0": ("uint8", "grp", np.array([0, 4, 5, 1, 4], "u1")),
}


def points(name="points", attributes=ATTRIBUTES, storage="paged", counts=POINT_COUNTS):
    """``storage`` is paged, raw or frames. A leaf whose values are alike stores only one."""
    masks, totals = list(counts > 0), counts.cumsum(axis=1, dtype="<u4")
    masks[-1] = masks[-1] & (len(masks) == 1)
    topology = Blocks(np.dtype("<u4"), 6).topology({(0, 0, 0): masks}, 0)
    descriptor = struct.pack("<BQ", 1, len(attributes))
    descriptor += b"".join(string(kind) + string(codec) for kind, codec, _ in attributes.values())
    descriptor += b"".join(string(a) + struct.pack("<Q", n) for n, a in enumerate(attributes))
    groups = [string("lit") + struct.pack("<Q", 2)] * ("__group0" in attributes)
    descriptor += struct.pack("<Q", len(groups)) + b"".join(groups) + metadata({})
    headers, pages, data = [b""] * len(masks), b"", b""
    for _, _, rows in attributes.values():
        joined, ends = b"", totals[:, -1].cumsum()
        for leaf, own in enumerate(np.split(rows, ends[:-1])):
            uniform = bool((own == own[:1]).all())
            content = (own if len(own) else rows)[: 1 if uniform else None].tobytes()
            content = blosc(content) if storage == "frames" and not uniform else content
            form, length = 2 * uniform + 8 * (storage == "paged"), max(1, int(totals[leaf, -1]))
            headers[leaf] += struct.pack("<QBBI", len(content) + 6, 8, form, length)
            joined += bytes([storage == "frames"] * (not form)) + content
        if storage == "paged":
            size, joined = len(joined), blosc(joined.ljust(128, b"\0"))
            pages += struct.pack("<ii", len(joined), size)
        data += joined
    frames = [blosc(own.tobytes()) for own in totals]
    sizes = [struct.pack("<H", len(frame)) for frame in frames]
    voxels = b"".join(map(b"".join, zip(map(mask, masks), sizes, frames, strict=True)))
    leaves = b"".join([*sizes, descriptor, *headers, pages, voxels, data])
    body = head(6) + topology + struct.pack("<H", 2 * len(attributes) + 4) + leaves
    return Stored(name, "Tree_ptdataidx32_5_4_3", body)


def instance(name, parent, size=2.0):
    return Stored(name, parent.tree_type, head(6, scale_map(size)), parent.name)
