"""What a release is asked, and how each answer is written down.

``python -m tests.release.cases FOLDER`` asks the checkout in FOLDER, and prints ``answers.json``.
Add cases freely. Change a recorded answer only to correct a wrong result. Three differ from
434f206's: a float grid's nodes state their ranges, and two sizes include a point grid's LAS notes.
"""

import gzip
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
CHANNELS = "--channel count --channel color --channel classification --channel top=z:max"

#: The grids that the cases below read, and the commands that make them.
GRIDS = {
    "points": "build knot.ply -s 0.02",
    "index": f"build survey.laz -s 2 {CHANNELS}",
    "lidar": "build survey.laz -s 2",
    "east": "build knot.ply -s 0.02 --channel count --channel z:min --origin 0.001,0,0",
    "fog": "make sphere --radius 40 --center 60,-3,130",
}

#: Each prints a file or text, which must stay the same to the byte.
EXACT = [
    "build knot.ply -o -",
    "build knot.ply --resolution 70 --type index -o -",
    "build knot.ply --points-per-voxel 9 --encoding voxel16 -o -",
    "build knot.ply -s 0.004 --encoding id --sort per-tile --name tied --checksum -o -",
    "build terrain.ply -s 2 --encoding grid32 --origin 1,2,3 -o -",
    "build terrain.ply -s 3 --channel z:median --channel m=z:mean --channel s=z:sum -o -",
    "build terrain.ply -s 3 --type float --channel z:max -o -",
    "build survey.laz -s 1 --encoding voxel8 --memory-limit 1MB -o -",
    f"build survey.laz -s 1 {CHANNELS} --memory-limit 1MB -o -",
    "make sphere --radius 30 --kind level-set -s 0.5 -o -",
    "make sphere --radius 116 --center 191.5,191.5,191.5 -o -",
    "make sphere --radius 1 -o -",
    "merge east.nvdb east.nvdb -o -",
    "merge points.nvdb points.nvdb --name twice -o -",
    "stats index.nvdb",
    "stats fog.nvdb",
    "stats lidar.nvdb --list tiles",
    "stats index.nvdb --list lower",
    "stats points.nvdb --list leaves --json",
    "stats fog.nvdb --list active-tiles",
    "validate index.nvdb",
    "probe index.nvdb --world --from survey.laz",
    "probe fog.nvdb --sample linear --border clamp 60.5,-3,90.25 0,0,0 --json",
    "probe points.nvdb --world --from knot.ply --points",
    "export index.nvdb --format ply",
    "export lidar.nvdb --format ply",
    "export points.nvdb --what voxels --format ply",
    "export fog.nvdb --format ply",
    "export fog.nvdb --tiles keep",
    "export index.nvdb --format nvdb --checksum",
    "slice fog.nvdb --color level",
]

#: Each prints JSON, which may gain keys.
JSON = [
    "build knot.ply -s 0.02 -o out.nvdb --json",
    "merge east.nvdb -o out.nvdb --json",
    "stats survey.laz --json",
    *(f"stats {name}.nvdb --json" for name in GRIDS),
    "validate points.nvdb --json",
    "probe points.nvdb --world --from knot.ply --summary --json",
]

#: Each prints JSON whose values depend on the machine, so that only its keys are pinned.
KEYS = [
    "devices --json",
    "bench build knot.ply -s 0.02 --case index --json",
    "bench sort --points 1000 --tiles 2 --json",
    "bench access fog.nvdb --lookups 500 --pattern Random --cache all --json",
    "bench render fog.nvdb --size 64x48 --json",
    "bench io --part readers --points 1000 --json",
]

_ROWS = "1 -2 3\n40 50 -6\n"

#: Spellings of two positions that ``probe`` takes on its standard input.
TYPED = {
    "mixed separators": b"1,-2,3\r\n40\t5e1 ,-6",
    "runs of commas": b"1,,-2,3,\n,40,50,-6\n",
    "semicolons": b"1,0;-2;3.0\r40;50,0;-6\r",
    "comments": b"# a\n\n+1 -2 3# b\n// c\n,,\n40 50 -6 // d\n",
    "brackets": "[1, \N{MINUS SIGN}2, 3],\n(40, 50, -6)\n".encode(),
    "quotes": b"\"1\",\"-2\",\"3\"\n'40' '50' '-6'\n",
    "titles": b"Survey 2 export\na b c\n" + _ROWS.encode(),
    "a title after the header": b"x y z\nSurvey 2\nm m m\n" + _ROWS.encode(),
    "header": b"name,K (m),I (m),J (m)\nwell,3,1,-2\nmast,-6,40,50\n",
    "header of another separator": b"z,y,x\n3 -2 1\n-6 50 40\n",
    "pandas": b",x,y,z\n0,1,-2,3\n1,40,50,-6\n",
    "no-break spaces": "1\xa0-2\xa03\n40 50 -6\n\x1a".encode(),
    "utf-8 mark": _ROWS.encode("utf-8-sig"),
    "utf-16": _ROWS.encode("utf-16"),
    "gzip": gzip.compress(_ROWS.encode()),
}

#: Text point files, in the forms that docs/point-files.md promises.
SAVED = {
    "code page": "x;y;z;Intensit\xe4t\n1,5;2;3;4\n".encode("cp1252"),
    "utf-16": "\ufeffx\ty\tz\r\n1\t2\t3\r\n".encode("utf-16-be"),
    "utf-16 ply": (
        "ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\n"
        "property float z\nend_header\n1 2 3\n"
    ).encode("utf-16"),
    "line ends": b"1 2 3\r4 5 6\r\n7 8 9\n",
    "bars": b'"1.5"| 2 |3\n4|5|6\n',
    "decimal commas": b"1,5\t2,5\t3,5\n4\t5\t6\n",
    "special numbers": b"1D+03 -1.#IND inf\nnan 2 3\n",
    "missing": b"x,y,z,a\n1,2,3,\n4,5,6,NA\n7,8,9,#N/A\n1,1,1,null\n",
    "comments": b"# a\n1 2 3 # b\n\n// c\n4 5 6\n",
    "preamble": b"My scan\n// X Y Z Classification\nm m m -\n2\n1 2 3 4\n5 6 7 8\n",
    "scans": b"1\n1 2 3 -5 10 20 30\n2\n4 5 6 7 40 50 60\n7 8 9 0 70 80 90\n",
    "survey names": b"Northing,Easting,Elevation,tree_id\n1,2,3,4\n",
    "normals": b"0.5 2 3 0 0 1 255 0 7\n0.5 5 6 0 1 0 3 2 1\n",
    "thousands": b"x;y;z\n512.349,5;2,0;3,5\n",
    "gzip": gzip.compress(b"1 2 3\n"),
}

#: Prints the flags of each command, and the public signatures.
_INTERFACE = """
import inspect, json, typer, vdbtool
try:
    from vdbtool.cli.app import make_app
except ImportError:
    from vdbtool.cli.main import make_app

def flags(command, path):
    yield path, {
        name: {"flag": bool(getattr(p, "is_flag", 0)), "repeats": p.multiple, "needed": p.required}
        for p in command.params for name in (*p.opts, *p.secondary_opts) if name.startswith("-")
    }
    for name, below in getattr(command, "commands", {}).items():
        yield from flags(below, f"{path} {name}")

def signature(function):
    parameters = enumerate(inspect.signature(function).parameters.values())
    return {
        p.name: {"place": None if p.kind == p.KEYWORD_ONLY else place, "default": repr(p.default)}
        for place, p in parameters
    }

public = {name: getattr(vdbtool, name) for name in vdbtool.__all__}
members = {
    f"{name}.{member}": value for name in ("Grid", "PointCloud", "Probe")
    for member, value in inspect.getmembers(public[name]) if not member.startswith("_")
}
python = {
    name: {"bases": {base.__name__: True for base in value.__mro__}}
    if inspect.isclass(value) and issubclass(value, Exception)
    else signature(value) if callable(value) else {}
    for name, value in (public | members).items()
}
commands = dict(flags(typer.main.get_command(make_app()), "vdbtool"))
print(json.dumps({"commands": commands, "python": python}))
"""

_READ_POINTS = """
import json, sys, vdbtool
def described(cloud):
    arrays = {"xyz": cloud.xyz, **cloud.attributes}
    return [f"{name} {rows.dtype} {rows.tolist()}" for name, rows in arrays.items()]
print(json.dumps({name: described(vdbtool.read_points(name)) for name in sys.argv[1:]}))
"""


class Checkout:
    """One version of vdbtool, run in a folder that holds the samples and ``GRIDS``."""

    def __init__(self, source, folder, device="cpu"):
        path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
        self.folder = folder
        self.env = {**os.environ, "PYTHONPATH": path, "VDBTOOL_DEVICE": device}
        self.env |= {"COLUMNS": "128", "LINES": "68"}
        for name in ("knot.ply", "terrain.ply", "survey.laz"):
            (folder / name).symlink_to(ROOT / "samples" / name)
        for name, command in GRIDS.items():
            self.run(f"{command} -o {name}.nvdb")

    def python(self, *arguments, stdin=b""):
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, input=stdin, capture_output=True, cwd=self.folder, env=self.env
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def run(self, command, stdin=b""):
        return self.python("-m", "vdbtool", *command.split(), stdin=stdin)

    def interface(self):
        return json.loads(self.python("-c", _INTERFACE))

    def exact(self, command):
        return _digest(self.run(command))

    def json(self, command):
        answer = json.loads(self.run(command))
        return answer | {key: {} for key in ("seconds", "device") if key in answer}

    def keys(self, command):
        return _keys(json.loads(self.run(command).splitlines()[0]))

    def typed(self, name):
        return self.run("probe fog.nvdb --no-header", TYPED[name]).decode()

    def saved(self):
        for name, content in SAVED.items():
            (self.folder / name).write_bytes(content)
        return json.loads(self.python("-c", _READ_POINTS, *SAVED))

    def containers(self):
        """Files that hold a date, a random name or a library's choices, by what is in them."""
        import laspy
        from PIL import Image

        for name in ("out.npz", "out.laz", "out.vdb"):
            self.run(f"export {'lidar' if name == 'out.laz' else 'index'}.nvdb -o {name}")
        self.run("render index.nvdb --size 96x64 --supersample 2 -o out.png")
        las, arrays = laspy.read(self.folder / "out.laz"), np.load(self.folder / "out.npz")
        fields = "x", "y", "z", "intensity", "classification", "red", "gps_time"
        return {
            "npz": {name: _digest(rows.tobytes()) for name, rows in arrays.items()},
            "laz": {name: _digest(np.round(np.array(las[name], float), 4).data) for name in fields},
            "vdb": _vdb_grids(self.folder / "out.vdb"),
            "png": _digest(Image.open(self.folder / "out.png").tobytes()),
        }


def _vdb_grids(path):
    """Each grid's class, transform, voxels and values, by name."""
    from tests.grids import list_grids, walk_of

    found = {}
    for grid in (stored.open() for stored in list_grids(path)):
        parts = [part for cells in walk_of(grid).voxels() for part in (cells.ijk, cells.value)]
        rows = _digest(b"".join(part.tobytes() for part in parts))
        found[grid.name] = [grid.grid_class.name, grid.transform.describe(), rows]
    return found


def _digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def _keys(value):
    if isinstance(value, list) and value:
        return _keys(value[0])
    return {key: _keys(item) for key, item in value.items()} if isinstance(value, dict) else {}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        release = Checkout(Path(sys.argv[1]).resolve(), Path(scratch))
        asked = {"exact": EXACT, "json": JSON, "keys": KEYS, "typed": TYPED}
        answers = {k: {c: getattr(release, k)(c) for c in cases} for k, cases in asked.items()}
        answers |= release.interface()
        answers |= {"saved": release.saved(), "containers": release.containers()}
    sections = (
        f'"{kind}": {{\n' + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in a.items())
        for kind, a in answers.items()
    )
    print("{" + "\n},\n".join(sections) + "\n}}")
