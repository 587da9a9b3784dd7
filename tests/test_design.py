"""The rules of docs/design.md that a program can check."""

import ast
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT / "vdbtool").with_suffix("").parts): ast.parse(path.read_text())
    for path in (ROOT / "vdbtool").rglob("*.py")
}

#: From the top down. A module may import its own folder, and any later one.
LAYERS = """__main__ cli bench __init__ api jobs render query builder ops formats
    kernels grid output progress threads wording arrays errors""".split()
NAMES_THE_VERSION = {"jobs.out_of_core.cluster", "formats.las.writer"}
PACKS_WHAT_IT_READS = "formats.vdb.volumes", "vdbtool.ops.pack.pack"  # which needs no format


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    upward = []
    for module, tree in MODULES.items():
        for name in imports(tree):
            package, folder, *_ = *name.split("."), "__init__"
            if package != "vdbtool" or (module in NAMES_THE_VERSION and folder.startswith("__")):
                continue
            if (module, name) == PACKS_WHAT_IT_READS:
                continue
            if LAYERS.index(folder) < LAYERS.index(module.split(".")[0]):
                upward.append((module, name))
    assert upward == []


def test_nothing_goes_round_the_back_end():
    inside = re.compile(r"vdbtool\.kernels\.(cpu|gpu)|cupy")
    allowed = re.compile(r"kernels\.(cpu|gpu|device)")
    users = {module for module, tree in MODULES.items() if any(map(inside.match, imports(tree)))}
    assert {module for module in users if not allowed.match(module)} == set()


def test_a_class_name_has_one_meaning():
    homes = defaultdict(set)
    for module, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].add(module.replace("kernels.gpu", "kernels.cpu"))
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}


def test_the_library_names_no_flags():
    """Below the jobs, which only commands run, a message spells an option as Python does."""
    flagged = []
    for module, tree in MODULES.items():
        if re.match(r"cli|bench|jobs|kernels.gpu.compiler", module):
            continue
        docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in set(ast.walk(tree)) - docstrings:
            if isinstance(node, ast.Constant) and re.search(r"(^|\s)--[a-z]", str(node.value)):
                flagged.append((module, node.value))
    assert flagged == []


def test_mypy_holds_callers_to_the_interface(tmp_path):
    pytest.importorskip("mypy", reason="needs mypy (the dev extra)")
    mistakes = [
        "backend.rowz.gather(rows, rows)",
        "backend.rows.gathr(rows, rows)",
        "backend.rows.gather('x', rows)",
        "backend.leaves.masks_at(rows, rows)",
        "backend.sort.run_starts(rows, 3).no_such_method()",
    ]
    lines = ["from vdbtool.arrays import Array", "from vdbtool.kernels.backend import Backend"]
    lines += [
        "def use(backend: Backend, rows: Array) -> None:",
        "    backend.rows.gather(rows, rows)",
    ]
    (tmp_path / "use.py").write_text("\n".join([*lines, *(f"    {line}" for line in mistakes)]))
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache", tmp_path / "use.py"]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"use\.py:(\d+): error", report) == ["5", "6", "7", "8", "9"], report
