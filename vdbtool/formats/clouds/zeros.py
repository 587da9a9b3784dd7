"""Points at exactly 0,0,0, which are seldom meant as points."""

from vdbtool.errors import warn


def warn_of_zeros(name: str, zeros: int, points: int) -> None:
    """One point at 0,0,0 may be real. A heap is how many sensors write a beam with no return."""
    if zeros >= 10 or (zeros >= 3 and 20 * zeros >= points):
        warn(
            f"{name}: {zeros:,} points are exactly 0,0,0, as beams with no return often are, and "
            "were kept; to drop them, remove them from the file or make them NaN"
        )
