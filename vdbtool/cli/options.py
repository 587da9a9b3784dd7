"""Arguments and options that several commands share."""

import math
import re
from typing import Any, Literal

import typer

from vdbtool.cli import console
from vdbtool.errors import UsageError


def option(usage: str, help: str, default: object = None, **settings: Any) -> Any:
    """An option as a manual writes it: ``-s --voxel-size S``. The shell completes ``a|b|c``."""
    words = usage.split()
    metavar = None if words[-1].startswith("-") else words.pop()
    if metavar and "|" in metavar:
        settings.setdefault("autocompletion", lambda: re.sub(r"\[.*?]", "", metavar).split("|"))
    return typer.Option(default, *words, metavar=metavar, help=help, **settings)


def flag(usage: str, help: str, **settings: Any) -> Any:
    return option(usage, help, False, **settings)


def argument(usage: str, help: str) -> Any:
    """One that is ``[IN BRACKETS]`` may be left out."""
    return typer.Argument(None if usage.startswith("[") else ..., metavar=usage, help=help)


CacheMode = Literal["none", "leaf", "lower", "all"]
CodecName = Literal["none", "zip", "blosc"]

GRID = argument("GRID", "A .nvdb or .vdb file, or - for stdin.")
GRID_NAME = option("--grid NAME", "Which grid of a file with several: a name or a number.")
DEVICE = option("--device auto|cpu|cuda[:N]", "Where to run.  [default: $VDBTOOL_DEVICE, auto]")
JSON = flag("--json", "Print JSON.")
QUIET = flag("-q --quiet", "Say nothing but errors.", callback=console.be_quiet)
VERBOSE = flag("-v --verbose", "Say what was done, and how fast.")
CODEC = option("--codec", "How to compress the .nvdb file.", "none")
CHECKSUM = flag("--checksum", "Store NanoVDB's full checksum.")
COLUMNS = option("--columns NAMES", "Name a point file's columns, as in x,y,z,_,intensity.")
TEXT_ENCODING = option(
    "--text-encoding NAME", "For text with no byte order mark.  [default: utf-8]"
)
NO_COMMENTS = flag("--no-comments", "In text, # and // start no comment.")
INCLUDE = option("--include GLOB", "Which files of a folder. Repeatable.")
WHERE = option("--where EXPR", "Keep only where this holds, as in 'z < 3 and not withheld'.")
CROP = option("--crop X0,Y0,Z0,X1,Y1,Z1", "Keep only what is in this box, or in X0,Y0,X1,Y1.")
TRANSFORM = option(
    "--transform FILE|NUMBERS",
    "Move the points by a row-major 3x4 or 4x4 matrix.",
    autocompletion=None,
)
POSES = option(
    "--poses FILE|stored",
    "A KITTI or TUM line for each input, or each file's own.",
    autocompletion=None,
)
DRAGON = option("--dragon DIR", "The folder of the Stanford dragon's PLY files.")
WORKLOADS = option("--workload NAME", "Only this standard cloud. Repeatable.")
MEMORY_LIMIT = option("--memory-limit SIZE", "Work in parts within this.  [default: what is free]")
TEMP_DIR = option("--temp-dir FOLDER", "Where parts are kept meanwhile.  [default: beside OUT]")


def parse_triple(text: str, option: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        x = y = z = math.nan
    if not all(map(math.isfinite, (x, y, z))):
        raise UsageError(f"{option} needs three finite numbers as X,Y,Z, not {text!r}")
    return x, y, z


def parse_voxel_size(text: str | None) -> float | tuple[float, ...] | None:
    """One number or several. How many, and how large, is for the builder to check."""
    if text is None:
        return None
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        cause = f"{text!r} is not a number or SX,SY,SZ"
        raise typer.BadParameter(cause, param_hint="'-s' / '--voxel-size'") from None
    return numbers[0] if len(numbers) == 1 else numbers
