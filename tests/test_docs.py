"""Every ``sh`` and ``python`` example in the README and the manual runs, a page at a time."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language, library=None):
    """Those that import ``library``; or with None, those that need neither PyTorch nor Warp."""
    found = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    if library:
        return [text for text in found if f"import {library}" in text]
    return [text for text in found if not re.search("import (torch|warp)", text)]


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, kind) for page in PAGES for kind in ("sh", "python") if examples(page, kind)],
    ids=lambda value: getattr(value, "name", value),
)
def test_examples_run(page, language, tmp_path, samples):
    (tmp_path / "samples").symlink_to(samples)
    script = "\n".join(examples(page, language))
    define = f'vdbtool() {{ "{sys.executable}" -m vdbtool "$@"; }}\n'
    shell = ["bash", "-euo", "pipefail", "-c", define + script]
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        shell if language == "sh" else [sys.executable, "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr


def run_example_of(library, folder):
    """From a file, since Warp reads its kernels' source."""
    [example] = [text for page in PAGES for text in examples(page, "python", library)]
    (folder / "example.py").write_text(example)
    runpy.run_path(str(folder / "example.py"))


def test_the_pytorch_example_runs(device, tmp_path):
    torch = pytest.importorskip("torch", reason="needs a library that CI leaves out: PyTorch")
    with torch.device(device):
        run_example_of("torch", tmp_path)


def test_the_warp_example_runs(warp, tmp_path):
    run_example_of("warp", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
