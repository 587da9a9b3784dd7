"""Points that a LAS file flags as withheld."""

from vdbtool.errors import warn
from vdbtool.wording import counted


def warn_of_withheld(name: str, withheld: int) -> None:
    if withheld:
        warn(
            f"{name}: kept {counted(withheld, 'point')} flagged withheld, which LAS means to be "
            "left out; drop them with `where='not withheld'`"
        )
