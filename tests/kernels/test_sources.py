"""What can be checked of the CUDA sources without a GPU."""

import re
from pathlib import Path

import pytest

import vdbtool
from vdbtool.grid import layout
from vdbtool.grid.layout import GridType, offset_of

SOURCES = Path(vdbtool.__file__).parent / "kernels" / "cuda"


def variants(path):
    """Enough sets of -D values to use every value on the file's ``// variants:`` lines once."""
    listed = " ".join(re.findall(r"^// variants: (.+)", path.read_text(), re.MULTILINE))
    choices = {name: text.split("|") for name, text in re.findall(r"(\w+)=(\S+)", listed)}
    rounds = max(map(len, choices.values()), default=1)
    return [{name: v[i % len(v)] for name, v in choices.items()} for i in range(rounds)]


@pytest.mark.parametrize("path", sorted(SOURCES.glob("*.cu")), ids=lambda path: path.stem)
def test_every_kernel_compiles(path):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC (the nvrtc extra)")
    from vdbtool.kernels.gpu.compiler import compile_cubin

    builds = [(defines, "sm_90") for defines in variants(path)]
    for defines, arch in [*builds, (builds[0][0], "sm_75")]:
        assert compile_cubin(path.stem, defines, arch).startswith(b"\x7fELF")


@pytest.mark.parametrize("grid_type", [GridType.FLOAT, GridType.INDEX, GridType.POINTS])
def test_cuda_layout_agrees_with_python(grid_type):
    text = (SOURCES / "layout.cuh").read_text()
    found = {n: int(v) for n, v in re.findall(r"^constexpr int (\w+) = (\d+);", text, re.MULTILINE)}
    nodes = layout.node_layout(grid_type)
    assert found == {
        "TILE_SHIFT": layout.TILE_SHIFT,
        "HEADER_BYTES": layout.HEADER.itemsize,
        "HEADER_WORLD_BOX": offset_of(layout.HEADER, "world_box"),
        "ROOT_TABLE_SIZE": offset_of(nodes.root, "table_size"),
        "NODE_TILE_MASK": offset_of(nodes.upper, "tile_mask"),
        "UPPER_CHILD_MASK": offset_of(nodes.upper, "child_mask"),
        "LOWER_CHILD_MASK": offset_of(nodes.lower, "child_mask"),
        "LEAF_FLAGS": offset_of(nodes.leaf, "flags"),
        "LEAF_MASK": offset_of(nodes.leaf, "mask"),
        "NODE_HAS_BOX": layout.NODE_HAS_BOX,
        "ENTRY_BYTES": nodes.entry.itemsize,
        "UPPER_TABLE": offset_of(nodes.upper, "table"),
        "UPPER_BYTES": nodes.upper.itemsize,
        "LOWER_TABLE": offset_of(nodes.lower, "table"),
        "LOWER_BYTES": nodes.lower.itemsize,
        "LEAF_FIRST": offset_of(layout.node_layout(GridType.INDEX).leaf, "first"),
        "LEAF_VALUES": offset_of(layout.node_layout(GridType.FLOAT).leaf, "values"),
    }
    for level in (layout.UPPER, layout.LOWER, layout.LEAF):
        assert f"using {level.name.title()} = Level<{level.bits}, {level.shift}>;" in text
