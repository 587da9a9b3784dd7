"""Options that ``render``, ``slice`` and ``bench render`` share."""

import re
from functools import partial

from vdbtool.cli.options import option
from vdbtool.errors import UsageError

SIZE = partial(option, "--size WxH", "The picture's size in pixels.")
COLOR = option(
    "--color --channel NAME",
    "A channel or attribute, or value, height, level (where lookups end) or none.",
    "auto",
)
COLORMAP = option(
    "--colormap spectrum|viridis|magma|diverging|gray|classes",
    "The colours for numbers.  [default: to suit the values]",
)
RANGE = option("--range LOW,HIGH", "The values at the colour map's ends.")
LEGEND = option("--legend/--no-legend", "Say what the colours mean.", True)
BACKGROUND = option("--background dark|light|none", "What lies behind.", "dark")


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})(?:[xX,\N{MULTIPLICATION SIGN}]([0-9]{1,6}))?", text)
    if not match:
        raise UsageError(f"--size needs a width and a height, as in 1920x1080, not {text!r}")
    return int(match[1]), int(match[2] or match[1])


def parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"--range needs two numbers as LOW,HIGH, not {text!r}") from None
    return low, high
