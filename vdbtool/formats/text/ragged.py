"""Rows that differ in length after the columns of their point."""

from dataclasses import dataclass, replace

from vdbtool.formats.stream import Stream
from vdbtool.formats.text.dialect import CONTROL_BYTE, Dialect, is_word
from vdbtool.formats.text.sniff import TextLayout


def evened(layout: TextLayout, named: int, has_columns: bool) -> tuple[TextLayout, bool]:
    """Rows of differing lengths cut to one, if what is cut is plainly no part of a point.

    That is a remark, or anything after ``--columns`` if every row goes on past them, as then says
    the second result. Otherwise a long row may be two, or have a name of two words before x.
    """
    least, most = (pick(map(len, layout.rows), default=0) for pick in (min, max))
    has_tails = has_columns and named < least < most
    if not has_tails:
        edges = (row[least - 1 : least + 1] for row in layout.rows if len(row) > least)
        in_remarks = all(any(is_word(cell, layout.dialect) for cell in edge) for edge in edges)
        if not (named and 3 <= least < most and in_remarks):
            return layout, False
    width = named if has_tails else least
    rows, header = [row[:width] for row in layout.rows], layout.header and layout.header[:width]
    return replace(layout, rows=rows, header=header, width=width), has_tails


@dataclass
class RowTails:
    """Accepts a row of another length, if that is only in what follows its point."""

    stream: Stream
    dialect: Dialect
    remarks_from: int  #: the cell from which a row may have any words, or none
    named: int  #: the cell from which it may have anything; 0 if a name of two words could shift it
    _warned: bool = False

    def __call__(self, cells: list[str]) -> list[str] | None:
        at = self.remarks_from
        if len(cells) >= at and all(is_word(cell, self.dialect) for cell in cells[at:][:1]):
            return cells
        if not 0 < self.named <= len(cells) or CONTROL_BYTE.search("".join(cells)):
            return None
        if not self._warned:
            self._warned = True
            self.stream.warn(
                "rows differ in length after the named columns, and the rest is ignored"
            )
        return cells
