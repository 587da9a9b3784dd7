"""The names of the classes in the LAS specification. This module needs no laspy."""

from collections.abc import Mapping

CLASS_NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road",
    13: "guard wire",
    14: "conductor wire",
    15: "tower",
    16: "wire connector",
    17: "bridge",
    18: "high noise",
}


def class_names(attribute: str) -> Mapping[int, str]:
    """What the values of an attribute are called, if its name is that of the LAS field."""
    return CLASS_NAMES if attribute.lower() == "classification" else {}
