"""Arguments and options that several commands share."""

import math
from typing import Annotated, Any, Literal

import typer

from vdbtool.cli import console
from vdbtool.errors import UsageError


def choice(words: str, help: str, metavar: str | None = None) -> Any:
    """An option of ``a|b|c``, which the shell completes and the library checks."""
    return typer.Option(
        metavar=metavar or words, help=help, autocompletion=lambda: words.split("|")
    )


CacheMode = Literal["none", "leaf", "lower", "all"]
GridPath = Annotated[str, typer.Argument(metavar="GRID", help="A .nvdb file, or - for stdin.")]
GridName = Annotated[
    str | None, typer.Option("--grid", metavar="NAME", help="Which grid of a file with several.")
]
Device = Annotated[
    str | None,
    choice("auto|cpu|cuda", "Where to run.  [default: $VDBTOOL_DEVICE, auto]", "auto|cpu|cuda[:N]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Quiet = Annotated[
    bool, typer.Option("-q", "--quiet", callback=console.be_quiet, help="Say nothing but errors.")
]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Say what was done, and how fast.")]
Codec = Annotated[
    Literal["none", "zip", "blosc"], typer.Option(help="How to compress the .nvdb file.")
]
Checksum = Annotated[bool, typer.Option("--checksum", help="Store NanoVDB's full checksum.")]
Columns = Annotated[
    str | None,
    typer.Option(metavar="NAMES", help="Name a point file's columns, as in x,y,z,_,intensity."),
]
Dragon = Annotated[
    str | None, typer.Option(metavar="DIR", help="The folder of the Stanford dragon's PLY files.")
]
Workloads = Annotated[
    list[str] | None,
    typer.Option("--workload", metavar="NAME", help="Only this standard cloud. Repeatable."),
]
MemoryLimit = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="Work in parts to stay within this.  [default: what is free]"
    ),
]
TempDir = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="Where parts are kept meanwhile.  [default: beside OUT]"),
]


def parse_triple(text: str, option: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        x = y = z = math.nan
    if not all(map(math.isfinite, (x, y, z))):
        raise UsageError(f"{option} needs three finite numbers as X,Y,Z, not {text!r}")
    return x, y, z
