"""Points at exactly 0,0,0, which are seldom meant as points."""

from collections.abc import Iterable

from vdbtool.errors import warn


def not_at(position: Iterable[float], axes: Iterable[str] = "xyz") -> str:
    """The condition that leaves out the points at a position."""
    return " or ".join(f"{axis} != {c!r}" for axis, c in zip(axes, position, strict=True))


def warn_of_zeros(name: str, zeros: int, points: int, cure: str = not_at((0, 0, 0))) -> None:
    """One point at 0,0,0 may be real. A heap is how many sensors write a beam with no return."""
    if zeros >= 10 or (zeros >= 3 and 20 * zeros >= points):
        warn(
            f"{name}: {zeros:,} points are exactly 0,0,0, as beams with no return often are, and "
            f"were kept; drop them with `where='{cure}'`"
        )
