"""The names of a point's single numbers: its coordinates, its attributes and their components."""

from vdbtool.arrays import DTypes

#: Each name's attribute, which is None for the position, and its column if that is a vector.
ScalarSources = dict[str, tuple[str | None, int | None]]

_USUAL = {"color": ("red", "green", "blue"), "normal": ("nx", "ny", "nz")}


def scalar_sources(attributes: DTypes) -> ScalarSources:
    """An attribute's own name wins over a component's."""
    found: ScalarSources = {axis: (None, column) for column, axis in enumerate("xyz")}
    found |= {name: (name, None) for name, dtype in attributes.items() if not dtype.shape}
    for name, dtype in attributes.items():
        for column in range(dtype.shape[0] if dtype.shape else 0):
            usual = _USUAL.get(name, ())[column : column + 1]
            found.setdefault(usual[0] if usual else f"{name}_{column}", (name, column))
    return found
