"""The reports that ``stats`` prints for people."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any

from vdbtool.formats.las.classes import class_names
from vdbtool.wording import byte_size, counted, printable, some_of

_BAR_WIDTH = 40
_MOST_CLASS_ROWS = 32
_WIDEST_VECTOR = 4  # components whose ranges fit on a line
_TILE_SIDES = {"root": 4096, "upper": 128, "lower": 8}


def grid_report(stats: dict[str, Any], bars: bool) -> str:
    kind = stats["type"] + ("" if stats["class"] == "unknown" else f", {stats['class']}")
    library = "OpenVDB" if stats.get("format") == "vdb" else f"NanoVDB {stats['version']}"
    title = f"{stats['name']}: {kind} ({library}, codec {stats['codec']})"
    sections = [
        [printable(title), *_facts(_grid_facts(stats))],
        columns(_levels(stats)),
        _arrays("channel", stats["channels"]),
        _arrays("attribute", stats["attributes"]),
        *(_histogram(name, bins, bars) for name, bins in stats["histograms"].items() if bins),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def cloud_report(cloud: dict[str, Any], bars: bool) -> str:
    files = f" ({cloud['files']:,} files)" * (cloud["files"] > 1)
    attributes = cloud["attributes"]
    sections = [
        [f"point cloud: {cloud['format']}{files}", *_facts(_cloud_facts(cloud))],
        _arrays("attribute", attributes),
        *(_classes(a["name"], a["classes"], bars) for a in attributes if _has_classes(a)),
    ]
    if grid := cloud["suggested"]:
        nodes = ", ".join(f"{count:,} {level}" for level, count in grid["nodes"].items())
        facts = [("active voxels", f"{grid['active_voxels']:,}"), ("nodes", nodes)]
        facts += [(f"{kind} grid", byte_size(size)) for kind, size in grid["bytes"].items() if size]
        sections.append([f"suggested voxel size: {grid['voxel_size']:g}", *_facts(facts)])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def columns(rows: Sequence[Sequence[str]], text: Sequence[int] = (0,)) -> list[str]:
    """Indented lines, with the ``text`` columns aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = ["<" if number in text else ">" for number in range(len(widths))]
    cells = (zip(row, aligns, widths, strict=True) for row in rows)
    return ["".join(f"  {c:{align}{width}}" for c, align, width in row).rstrip() for row in cells]


def share(part: float, whole: float) -> str:
    """A percentage that is 0% or 100% only if it is exactly that."""
    if part in (0, whole):
        return "100%" if part else "0%"
    if part < whole / 1000:
        return "<0.1%"
    return ">99.9%" if part > whole * 0.999 else f"{part / whole:.1%}"


def _facts(facts: Any) -> list[str]:
    return [f"  {name:<15}{printable(text)}" for name, text in facts]


def _grid_facts(stats: dict[str, Any]) -> Iterator[tuple[str, str]]:
    sizes, active = stats["voxel_size"], stats["active_voxels"]
    turned = any(stats["matrix"][i][j] for i, j in permutations(range(3), 2))
    yield "voxel size", _number(sizes[0] if len(set(sizes)) == 1 else sizes) + " (rotated)" * turned
    yield "origin", _number(stats["origin"], 10)
    if box := stats["index_bbox"]:
        sides = " x ".join(f"{high - low + 1:,}" for low, high in zip(*box, strict=True))
        yield "index box", f"{_span(*box)} ({sides})"
    yield from _place(stats["world_bbox"], stats["crs"])
    leaves, tiles = (share(stats[f"active_voxels_in_{p}"], active) for p in ("leaves", "tiles"))
    shares = f": {leaves} in leaves, {tiles} in active tiles" if active else ""
    yield "active voxels", f"{active:,}{shares}"
    if slots := stats["leaf_slots"]:
        yield "leaf slots", f"{slots:,}: {share(stats['active_voxels_in_leaves'], slots)} active"
    if stats["points"] is not None:
        stored = f", stored as {stats['encoding']}" if stats["encoding"] else ""
        yield "points", f"{stats['points']:,}{stored}"
    if stats["min"] is not None:
        meaning = "points a voxel" if stats["type"] == "points" else _meaning(stats["value"] or {})
        background = f"; background {_number(stats['background'])}" * (stats["type"] != "points")
        yield "values", f"{_span(stats['min'], stats['max'])} {meaning}".rstrip() + background
    per_voxel = f": {stats['bytes_per_voxel']:,.4g} bytes an active voxel" if active else ""
    yield "size", byte_size(stats["bytes"]["total"]) + per_voxel


def _cloud_facts(cloud: dict[str, Any]) -> Iterator[tuple[str, str]]:
    dropped = f" ({cloud['dropped']:,} more are not finite)" if cloud["dropped"] else ""
    yield "points", f"{cloud['points']:,}{dropped}"
    if cloud["filtered"]:
        yield "filtered out", f"{cloud['filtered']:,}"
    yield from _place(cloud["bbox"], cloud["crs"])
    for file in {attribute["not_in"]: None for attribute in cloud["left_out"]}:
        names = [each["name"] for each in cloud["left_out"] if each["not_in"] == file]
        yield "left out", f"{some_of(names)} (not in {file})"


def _place(box: list[list[float]] | None, crs: str | None) -> Iterator[tuple[str, str]]:
    if box:
        largest = max(abs(c) for corner in box for c in corner)
        yield "world box", _span(box[0], box[1], digits=7 if largest < 10_000 else 10)
    if crs:
        named = re.match(r'\s*\w+\s*[\[(]\s*"([^"]+)"', crs)  # WKT begins with its name
        yield "crs", named[1] if named else crs[:200]


def _levels(stats: dict[str, Any]) -> list[list[str]]:
    nodes, tiles, sizes = {"root": 1, **stats["nodes"]}, stats["active_tiles"], stats["bytes"]
    voxels = {level: n * _TILE_SIDES[level] ** 3 for level, n in tiles.items()}
    voxels["leaf"] = stats["active_voxels_in_leaves"]
    rows = [["level", "nodes", "active tiles", "active voxels", "bytes", "of size"]]
    for level in (*nodes, *["arrays"] * bool(sizes["arrays"])):
        counts = (f"{n[level]:,}" if level in n else "" for n in (nodes, tiles, voxels, sizes))
        rows.append([level, *counts, share(sizes[level], sizes["total"])])
    return rows


def _arrays(kind: str, arrays: list[dict[str, Any]]) -> list[str]:
    has_ranges = any("min" in array for array in arrays)
    rows = [[kind, "type", "range" * has_ranges, ""]]
    for array in arrays:
        dtype = array["dtype"] + f" x {array['components']}" * (array["components"] > 1)
        note = f"({array['nan']:,} NaN)" if array.get("nan") else _meaning(array)
        rows.append([printable(array["name"]), dtype, _range(array), printable(note)])
    return columns(rows, text=range(4)) if arrays else []


def _range(array: dict[str, Any]) -> str:
    """By component, or for a wide array over all of them."""
    low, high = array.get("min"), array.get("max")
    if low is None or high is None:
        return ""
    if array["components"] > _WIDEST_VECTOR:
        low = min((end for end in low if end == end), default=math.nan)
        high = max((end for end in high if end == end), default=math.nan)
    # A time is large, and its range may lie in the last digits.
    is_large = isinstance(high, float) and abs(high) >= 10_000 and array["dtype"] == "float64"
    return _span(low, high, digits=13 if is_large and "reduce" not in array else 7)


def _meaning(notes: dict[str, Any]) -> str:
    source, reduce = notes.get("source") or "", notes.get("reduce")
    if source.count(",") >= _WIDEST_VECTOR:
        source = some_of(source.split(","), _WIDEST_VECTOR)
    if reduce and source != "count":
        return f"({reduce} of {source})" if source else f"({reduce})"
    return f"({source})" if source else ""


def _histogram(name: str, bins: list[dict[str, int]], bars: bool) -> list[str]:
    def span(low: int, high: int) -> str:
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    rows = [(span(row["from"], row["to"]), row["count"]) for row in bins]
    return columns(_shares(name.replace("_", " "), rows, bars), text=(3,))


def _has_classes(attribute: dict[str, Any]) -> bool:
    """A single class shows in the range already, unless it has a name."""
    found = len(attribute["classes"] or ())
    return found > 1 or (found == 1 and bool(class_names(attribute["name"])))


def _classes(name: str, classes: list[dict[str, int]], bars: bool) -> list[str]:
    """In ascending order. Of too many, the rarest share a row."""
    by_count = sorted(classes, key=lambda row: -row["count"])
    common, rare = by_count[:_MOST_CLASS_ROWS], by_count[_MOST_CLASS_ROWS:]
    names, rows = class_names(name), []
    for row in sorted(common, key=lambda row: row["value"]):
        rows.append((f"{row['value']} {names.get(row['value'], '')}".rstrip(), row["count"]))
    if rare:
        rows.append((counted(len(rare), "other"), sum(row["count"] for row in rare)))
    return columns(_shares(printable(name), rows, bars), text=(0, 3))


def _shares(title: str, rows: list[tuple[str, int]], bars: bool) -> list[list[str]]:
    """A table of counts, with each one's share and perhaps its bar."""
    counts = [count for _, count in rows]
    block = "█" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    table = [[title, "count", "share", ""]]
    for label, count in rows:
        bar = block * math.ceil(count * _BAR_WIDTH / max(counts)) if bars else ""
        table.append([label, f"{count:,}", share(count, sum(counts)), bar])
    return table


def _span(low: Any, high: Any, digits: int = 7) -> str:
    return f"{_number(low, digits)} to {_number(high, digits)}"


def _number(value: Any, digits: int = 7) -> str:
    if isinstance(value, list):
        return ",".join(_number(component, digits) for component in value)
    return f"{value + 0.0:.{digits}g}" if isinstance(value, float) else str(value).lower()
