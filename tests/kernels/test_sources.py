"""What can be checked of the CUDA sources without a GPU."""

import os
import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import vdbtool
from vdbtool.grid import layout
from vdbtool.grid.layout import GridType, offset_of
from vdbtool.kernels.targets import OLDEST

SOURCES = Path(vdbtool.__file__).parent / "kernels" / "cuda"


def variants(path):
    """Enough sets of -D values to use every value on the file's ``// variants:`` lines once."""
    listed = " ".join(re.findall(r"^// variants: (.+)", path.read_text(), re.MULTILINE))
    choices = {name: text.split("|") for name, text in re.findall(r"(\w+)=(\S+)", listed)}
    rounds = max(map(len, choices.values()), default=1)
    return [{name: v[i % len(v)] for name, v in choices.items()} for i in range(rounds)]


each_source = pytest.mark.parametrize("path", sorted(SOURCES.glob("*.cu")), ids=lambda p: p.stem)


def compiler():
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC (the nvrtc extra)")
    return import_module("vdbtool.kernels.gpu.compiler")


def compiles(source, defines=(), target="sm_90"):
    code = compiler().compile_source(source, "test.cu", dict(defines), target)
    return code.startswith(b"\x7fELF") if target.startswith("sm_") else b".entry" in code


def is_sound(source, defines=(), target="compute_90"):
    """Whether it compiles to PTX unoptimized, which finds its errors in a tenth of the time."""
    module = compiler()
    quick = ("--Ofast-compile=max",) * (module.installed_nvrtc().version >= (13, 0))
    with patch.object(module, "OPTIONS", module.OPTIONS + quick):
        return compiles(source, defines, target)


@each_source
def test_every_kernel_compiles(path):
    first, *others = variants(path)
    assert compiles(path.read_text(), first)
    for defines in others:
        assert is_sound(path.read_text(), defines)


@each_source
def test_every_kernel_compiles_for_the_oldest_card(path):
    """The oldest that this NVRTC knows. CI names Volta too, and runs this with CUDA 12."""
    known = max(OLDEST, min(compiler().installed_nvrtc().capabilities))
    oldest = os.environ.get("VDBTOOL_TEST_OLDEST", known)
    assert compiles(path.read_text(), variants(path)[-1], f"sm_{oldest}")


@each_source
def test_every_kernel_compiles_for_the_newest_card_and_beyond(path):
    nvrtc, source, defines = compiler().installed_nvrtc(), path.read_text(), variants(path)[0]
    assert compiles(source, defines, nvrtc.target(max(nvrtc.capabilities)))
    assert is_sound(source, defines, nvrtc.target(990))


@pytest.mark.parametrize("mistake", ["no_such_name();", 'static_assert(sizeof(int) == 3, "");'])
def test_the_quick_compile_finds_mistakes(mistake):
    kernel = 'extern "C" __global__ void run() { %s }'
    assert is_sound(kernel % "")
    with pytest.raises(RuntimeError, match="error"):
        is_sound(kernel % mistake)


def test_any_two_headers_can_be_included_together():
    headers = [f'#include "{path.name}"\n' for path in sorted(SOURCES.glob("*.cuh"))]
    for first in headers:
        assert compiles(first + "".join(headers))
    assert compiles("".join(reversed(headers)))


def twinned_structs():
    """By source file: each struct, and the module that has its twin, named in capitals."""
    found = defaultdict(dict)
    for module in [*SOURCES.parent.glob("gpu/*.py"), SOURCES.parent / "pixels.py"]:
        dotted = ".".join(module.relative_to(SOURCES.parent).with_suffix("").parts)
        for twin in re.findall(r"^([A-Z]+) = (?:struct|np.dtype)\(", module.read_text(), re.M):
            pattern = rf"(?im)^struct (?:__align__\(\d+\) )?({twin}) {{"
            places = [
                (path.name, name)
                for path in SOURCES.iterdir()
                for name in re.findall(pattern, path.read_text())
            ]
            own = [place for place in places if place[0] == f"{module.stem}.cu"]
            [(file, name)] = own or places
            found[file][name] = dotted
    return dict(sorted(found.items()))


STRUCTS = twinned_structs()


@pytest.mark.parametrize("file", STRUCTS)
def test_structs_agree_with_their_twins(file):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC (the nvrtc extra)")
    path, checks = SOURCES / file, []
    for name, module in STRUCTS[file].items():
        twin = getattr(import_module(f"vdbtool.kernels.{module}"), name.upper())
        checks.append(f"sizeof({name}) == {twin.itemsize}")
        for field, (dtype, offset) in twin.fields.items():
            checks.append(f"__INTADDR__(&(({name}*)0)->{field}) == {offset}")
            checks.append(f"sizeof({name}::{field}) == {dtype.itemsize}")
    asserts = "".join(f'static_assert({check}, "{check}");\n' for check in checks)
    kernel = "__global__ void has_an_entry() {}"  # which a header lacks
    assert is_sound(path.read_text() + asserts + kernel, variants(path)[0])


@pytest.mark.parametrize("file", STRUCTS)
def test_numbers_are_packed_where_the_twins_have_them(file):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC (the nvrtc extra)")
    from vdbtool.kernels.gpu.launch import by_value

    def numbers(record):
        if not record.dtype.names:
            return record.ravel().tolist()
        return [number for name in record.dtype.names for number in numbers(record[name])]

    for name, module in STRUCTS[file].items():
        twin = getattr(import_module(f"vdbtool.kernels.{module}"), name.upper())
        given = numbers((np.arange(twin.itemsize) % 60 + 1).astype("u1").view(twin))
        assert numbers(by_value(twin, *given).view(twin)) == given


@pytest.mark.parametrize("grid_type", sorted(layout.TREE_TYPES), ids=layout.label)
def test_cuda_layout_agrees_with_python(grid_type):
    text = (SOURCES / "layout.cuh").read_text()
    found = {n: int(v) for n, v in re.findall(r"^constexpr int (\w+) = (\d+);", text, re.MULTILINE)}
    nodes = layout.node_layout(grid_type)
    assert found == {
        "TILE_SHIFT": layout.TILE_SHIFT,
        "HEADER_BYTES": layout.HEADER.itemsize,
        "HEADER_WORLD_BOX": offset_of(layout.HEADER, "world_box"),
        "HEADER_MATRIX": offset_of(layout.HEADER, "matrix"),
        "HEADER_TRANSLATION": offset_of(layout.HEADER, "translation"),
        "ENTRY_ACTIVE": offset_of(nodes.entry, "active"),
        "ROOT_TABLE_SIZE": offset_of(nodes.root, "table_size"),
        "NODE_TILE_MASK": offset_of(nodes.upper, "tile_mask"),
        "UPPER_CHILD_MASK": offset_of(nodes.upper, "child_mask"),
        "LOWER_CHILD_MASK": offset_of(nodes.lower, "child_mask"),
        "LEAF_FLAGS": offset_of(nodes.leaf, "flags"),
        "LEAF_MASK": offset_of(nodes.leaf, "mask"),
        "MAX_LEAF_POINTS": layout.MAX_LEAF_POINTS,
        "NODE_HAS_BOX": layout.NODE_HAS_BOX,
        "LEAF_BASE": offset_of(layout.node_layout(GridType.FP8).leaf, "base"),
        "LEAF_STEP": offset_of(layout.node_layout(GridType.FP8).leaf, "step"),
        "LEAF_FIRST": offset_of(layout.node_layout(GridType.INDEX).leaf, "first"),
        "LEAF_VALUES": offset_of(layout.node_layout(GridType.FLOAT).leaf, "values"),
    }
    for level in (layout.UPPER, layout.LOWER, layout.LEAF):
        assert f"using {level.name.title()} = Level<{level.bits}, {level.shift}>;" in text
