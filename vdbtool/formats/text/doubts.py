"""What a table's first rows suggest, though not surely enough to refuse it or to change it."""

import re

import numpy as np

from vdbtool.formats.clouds import names
from vdbtool.formats.stream import Stream
from vdbtool.formats.text.sample import ColumnSample
from vdbtool.formats.text.sniff import TextLayout

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}$")


def are_degrees(layout: TextLayout, sample: ColumnSample, fields: list[str | None]) -> bool:
    """By the header's own names, or because the plan is a speck beside the heights."""
    axes = [fields.index(axis) for axis in names.find(names.POSITION, filter(None, fields))]
    xyz = sample.values[:, axes]
    if not axes or not len(xyz := xyz[np.isfinite(xyz).all(axis=1)]) or abs(xyz[:, :2]).max() > 360:
        return False
    own = "".join((layout.header or [])[axes[0] :][:1])
    with np.errstate(over="ignore"):
        (x, y, z), far = np.ptp(xyz, axis=0), abs(xyz[:, :2]).min()
    is_speck = len(xyz) >= 10 and min(x, y) > 0 and 200 * max(x, y) < min(z, far)
    return bool(is_speck or re.fullmatch(r"(?i)(lon|long|lng|lat)(itude)?\W*(deg\w*\W*)?", own))


def warn_of_doubts(
    stream: Stream, layout: TextLayout, sample: ColumnSample, fields: list[str | None]
) -> None:
    if garbled := [name for name in fields if name and "\ufffd" in name]:
        cause = f"the header is not UTF-8, so a column is called {garbled[0]}"
        stream.warn(f"{cause}; name its encoding, as with `text_encoding='cp1252'`")
    cells = [cell for index, name in enumerate(fields) if name for cell in sample.cells[index]]
    commas, delimiter = [cell for cell in cells if "," in cell], layout.dialect.delimiter
    # Semicolons go with decimal commas, and so do decimals on every number.
    is_open = delimiter == "," or (delimiter != ";" and len(commas) < len(cells))
    if commas and is_open and layout.dialect.decimal == "," and all(map(_THOUSANDS.match, commas)):
        stream.warn(
            f"the comma in {commas[0]} was taken as a decimal mark, and could mark thousands; "
            "if it does, save the numbers without it"
        )
