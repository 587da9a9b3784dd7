"""Colours at their true depth, whatever the field that they were stored in."""

import numpy as np

from vdbtool.formats.stream import Stream

_HARMONIC_0 = 0.28209479177387814  # 1 / (2 sqrt(pi))


def true_type(sample: np.ndarray, stored: np.dtype) -> np.dtype:
    """uint8 or uint16 if the sampled colours are whole numbers of that depth, or else ``stored``.

    Black says nothing of the depth, and floats up to 1 are fractions, so both stay as stored.
    """
    if not are_levels(sample) or sample.max(initial=0) <= (1 if stored.kind == "f" else 0):
        return stored
    return np.dtype(np.uint8 if sample.max() <= 255 else np.uint16)


def are_levels(values: np.ndarray) -> bool:
    """Whether all are whole numbers from 0 to 65,535."""
    with np.errstate(invalid="ignore"):
        return bool((values.astype(np.uint16) == values).all())


class Narrowing:
    """Casts colours to the depth that a sample showed, and says so if later ones do not fit."""

    def __init__(self, stream: Stream, dtype: np.dtype) -> None:
        self._stream, self._dtype, self._warned = stream, dtype, False

    def __call__(self, colors: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            narrow = colors.astype(self._dtype)
            if (narrow == colors).all():
                return narrow
            return self._squeeze(np.nan_to_num(colors.astype(np.float64)))

    def _squeeze(self, colors: np.ndarray) -> np.ndarray:
        top = np.iinfo(self._dtype).max
        if not self._warned:
            self._warned = True
            self._stream.warn(
                f"colours began as whole numbers up to {top:,}, but some later ones are not; "
                f"those were scaled or rounded to {self._dtype}"
            )
        if self._dtype == np.uint8:
            colors[(colors > top).any(axis=1)] /= 257
        return np.rint(colors).clip(0, top).astype(self._dtype)


def from_harmonics(coefficients: np.ndarray) -> np.ndarray:
    """A Gaussian splat's base colour, from its spherical harmonics of degree 0."""
    with np.errstate(invalid="ignore"):
        fraction = np.nan_to_num(0.5 + _HARMONIC_0 * coefficients.astype(np.float64))
    return np.rint(fraction.clip(0, 1) * 255).astype(np.uint8)


def unpack_rgb(packed: np.ndarray) -> np.ndarray:
    """Colours from the bits 0xAARRGGBB. As a float they may be a NaN, so they are only moved."""
    return _bytes_of(packed)[:, 2::-1]


def unpack_alpha(packed: np.ndarray) -> np.ndarray:
    return _bytes_of(packed)[:, 3]


def _bytes_of(packed: np.ndarray) -> np.ndarray:
    """The four bytes of each value, least significant first."""
    return packed.astype(packed.dtype.newbyteorder("<"), copy=False)[:, None].view(np.uint8)
