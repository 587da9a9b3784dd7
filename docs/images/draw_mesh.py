"""Draw a PLY mesh with its triangles' sides: python draw_mesh.py IN.ply OUT.png WxH"""

import sys

import numpy as np
from PIL import Image, ImageDraw
from plyfile import PlyData

from vdbtool.render.canvas import THEMES, backdrop

TO_EYE, TO_LIGHT = np.array([0.1, 0.2, 1]), np.array([-0.35, 0.6, 0.72])
CLAY, SAMPLES = (250, 226, 198), 4


def main(source: str, output: str, size: str) -> None:
    ply = PlyData.read(source, known_list_len={"face": {"vertex_indices": 3}})
    rows, triangles = ply["vertex"].data, ply["face"]["vertex_indices"]
    width, height = map(int, size.split("x"))

    def columns(*names: str) -> np.ndarray:
        return np.stack([rows[name] for name in names], axis=1).astype(float)

    right = np.cross((0, 1, 0), TO_EYE)
    axes = np.stack([right, np.cross(TO_EYE, right), TO_EYE])
    axes /= np.linalg.norm(axes, axis=1)[:, None]
    seen = columns("x", "y", "z") @ axes.T
    seen -= (seen.min(axis=0) + seen.max(axis=0)) / 2
    scale = 0.8 * min(width / np.ptp(seen[:, 0]), height / np.ptp(seen[:, 1]))
    pixels = SAMPLES * (seen[:, :2] * (scale, -scale) + (width / 2, height / 2))

    a, b, c = seen[triangles.T]
    facing = np.cross(b - a, c - a)[:, 2] > 0  # a triangle that faced inward would leave a hole
    normals = (columns("nx", "ny", "nz") @ axes.T)[triangles].mean(axis=1)
    paint = (
        columns("red", "green", "blue")[triangles].mean(1) if "red" in rows.dtype.names else CLAY
    )
    colors = paint * (0.4 + 0.6 * (normals @ TO_LIGHT).clip(0, 1))[:, None]

    picture = backdrop((SAMPLES * width, SAMPLES * height), THEMES["dark"])
    draw, far_to_near = ImageDraw.Draw(picture), (a + b + c)[:, 2].argsort()
    for number in far_to_near[facing[far_to_near]]:
        fill, outline = (tuple((colors[number] * k).astype(int).tolist()) for k in (1, 0.45))
        draw.polygon(pixels[triangles[number]].ravel().tolist(), fill, outline)
    picture.resize((width, height), Image.Resampling.LANCZOS).save(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
