"""``vdbtool bench``"""

from importlib import import_module

import typer

app = typer.Typer(help="Check, then time, each part of vdbtool on this machine.")

for name in "build choose ops surfaces sort io access rays stats render".split():
    app.command(name)(import_module(f"vdbtool.cli.bench_{name}").command)
