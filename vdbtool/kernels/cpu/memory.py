"""The memory that this process can still take, under the limits of its control groups."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

#: By a hierarchy's controller: its limits, its usage, and the part of that which is page cache.
_FILES = {
    "": (("memory.max", "memory.high"), "memory.current", ("active_file", "inactive_file")),
    "memory": (
        ("memory.limit_in_bytes",),
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_memory() -> int:
    import psutil

    return max(0, min([psutil.virtual_memory().available, *room_in_groups()]))


def room_in_groups(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit on this process's group, or on one above it, in v2 or v1.

    A container may see its own group as the top, under a path that does not exist there.
    """
    lines = []
    with suppress(OSError):  # not Linux
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        for controller in _FILES.keys() & controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            for level in (group, *group.parents):
                yield from _room(root / "sys/fs/cgroup" / controllers / level, *_FILES[controller])


def _room(
    folder: Path, limits: tuple[str, ...], usage: str, cache: tuple[str, ...]
) -> Iterator[int]:
    used = 0
    with suppress(OSError, ValueError):
        stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        used = int((folder / usage).read_text()) - sum(int(stat.get(key, 0)) for key in cache)
    for name in limits:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            yield int((folder / name).read_text()) - used
