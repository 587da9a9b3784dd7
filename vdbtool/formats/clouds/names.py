"""The many spellings of position, colour and normal, and the ``--columns`` option."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

from vdbtool.errors import UsageError
from vdbtool.formats.clouds import limits
from vdbtool.formats.stream import Stream

SKIP = "_"
Spellings = Sequence[Sequence[str]]  #: sets of names that mean the same, best first


def _spelled(template: str, parts: Iterable[str]) -> tuple[str, ...]:
    return tuple(template.format(part) for part in parts)


_RGB = ("red", "green", "blue")

POSITION_ARRAYS = ("xyz", "points", "positions", "position", "pos", "coords", "coord", "vertices")

# Best first, and in the form that ``key`` gives.
POSITION = (
    *(_spelled(form, "xyz") for form in ("{}", "pos{}", "position{}", "point{}", "coord{}")),
    *(_spelled(form, "xyz") for form in ("{}coord", "{}coordinate", "{}m")),
    *(
        (*plan, height)
        for plan in (("easting", "northing"), ("east", "north"), ("e", "n"), ("x", "y"))
        for height in ("elevation", "height", "altitude", "elev", "alt", "h", "z")
    ),
    *(_spelled(f"{name}{{}}", "012") for name in POSITION_ARRAYS),
)
OWN_AXES = ("own_x", "own_y", "own_z")  #: in a condition, a position before any pose or transform
VOXEL = (("i", "j", "k"),)
COLOR = (
    *(_spelled(form, _RGB) for form in ("{}", "diffuse{}", "color{}", "scalar{}")),
    *(_spelled(form, "rgb") for form in ("{}", "{}f", "color{}")),
    *(_spelled(f"{name}{{}}", "012") for name in ("color", "colors", "colour", "rgb", "rgba")),
)
NORMAL = (
    *(_spelled(form, "xyz") for form in ("n{}", "normal{}", "{}normal")),
    *(_spelled(f"{name}{{}}", "012") for name in ("normal", "normals")),
)
RAY_ORIGIN = (
    *(_spelled(form, "xyz") for form in ("o{}", "origin{}", "{}origin", "start{}", "{}0")),
    *(_spelled(f"{name}{{}}", "012") for name in ("origin", "origins", "rayso")),
    *POSITION,
)
RAY_DIRECTION = (
    *(_spelled(form, "xyz") for form in ("d{}", "dir{}", "{}dir", "direction{}", "{}direction")),
    *(_spelled(f"{name}{{}}", "012") for name in ("direction", "directions", "dirs", "raysd")),
    *NORMAL,
)
PACKED_COLOR = (("rgba",), ("rgb",))
SPLAT_COLOR = (_spelled("fdc{}", "012"),)

_LABELS = frozenset(
    {"class", "classification", "label", "labels", "category", "segment", "instance", "semantic"}
    | {"returnnumber", "numberofreturns", "pointsourceid", "userdata", "ring"}
    | {"scandirectionflag", "edgeofflightline"}
)

_NUMBERED = "tree|crown|stem|branch|plot|object|point|cluster|source|scan|track|building|[fgou]"
_ID = re.compile(rf"[a-z]I[Dd]$|(?i:(?:^|[\W_])(?:{_NUMBERED})?id$|^id[\W_])")


def key(name: str) -> str:
    """A name without its letter case, punctuation or unit: ``Normal_X [m]`` gives ``normalx``."""
    return re.sub(r"(?<=\S)\s*[(\[][^()\[\]]*[)\]]\s*$|[\W_]", "", name).lower()


def find(spellings: Iterable[Sequence[str]], names: Iterable[str]) -> tuple[str, ...]:
    """The names that make up the first complete spelling, or none.

    Among ``X Y Z y``, the position is the three that are written alike.
    """
    by_key: dict[str, list[str]] = {}
    for name in sorted(names, key=str.islower):
        by_key.setdefault(key(name), []).insert(0, name)
    for spelling in spellings:
        if all(part in by_key for part in spelling):
            choices = product(*(by_key[part][:4] for part in spelling))
            return min(choices, key=lambda chosen: len({*map(str.islower, chosen)}))
    return ()


def position_or_voxel(world: bool) -> Spellings:
    """Where a table has both ``x y z`` and ``i j k``, ``world`` says which is meant."""
    return (*POSITION, *VOXEL) if world else (*VOXEL, *POSITION)


def is_label(name: str) -> bool:
    """Whether the name says that the values are whole numbers, such as classes."""
    return key(name).removeprefix("scalar") in _LABELS or name.lower().endswith(("_id", "_label"))


def is_id(name: str) -> bool:
    """Whether the name is like ``tree_id``, ``treeID`` or ``OBJECTID``, and unlike ``fluid``."""
    return bool(_ID.search(name))


def components(name: str, count: int) -> list[str]:
    """Names for the scalars of a field that holds ``count`` of them."""
    if count == 1:
        return [name]
    return [SKIP if name == SKIP else f"{name}_{index}" for index in range(count)]


def listed(fields: Sequence[str]) -> str:
    """The first of a file's names, for an error that says what was found."""
    return ", ".join(fields[:12]) + ", ..." * (len(fields) > 12)


def parse_columns(given: Iterable[str]) -> tuple[str, ...]:
    """The names in ``--columns x,y,z,_,intensity``."""
    names = tuple(name.strip() for name in given)
    kept = [name for name in names if name != SKIP]
    if not all(names) or len(set(kept)) < len(kept) or not find(POSITION, kept):
        raise UsageError(
            f"`columns=` {','.join(names)!r} must name x, y and z, and no column twice",
            "write it like x,y,z,_,intensity, where _ skips a column",
        )
    return names


def field_names(
    stream: Stream, own: Sequence[str], columns: Sequence[str] | None
) -> list[str | None]:
    """What to call each of a file's columns: its ``own`` name unless ``--columns`` was given.

    None marks a column to skip, as do those past the end of ``columns``.
    """
    check_field_count(stream, len(own))
    if columns is not None and len(columns) > len(own):
        raise stream.fault(f"`columns=` names {len(columns)} columns, but there are {len(own)}")
    chosen = own if columns is None else [*columns, *[SKIP] * (len(own) - len(columns))]
    kept = [name for name in chosen if name != SKIP]
    if len(set(kept)) < len(kept):
        twice = next(name for name in kept if kept.count(name) > 1)
        raise stream.fault(f"two fields are named {twice}", "name them in order with `columns=`")
    return [None if name == SKIP else name for name in chosen]


def check_field_count(stream: Stream, count: int) -> None:
    if count > limits.FIELDS:
        raise stream.fault(f"{count:,} fields a point, over the limit of {limits.FIELDS:,}")
