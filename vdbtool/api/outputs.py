"""The methods of a ``Grid`` that write it out."""

import io
from collections.abc import Sequence
from typing import BinaryIO, Literal

from numpy.typing import ArrayLike

from vdbtool.api import arguments
from vdbtool.api.interop import working_on
from vdbtool.formats.nvdb.writer import check_grid_ending, write_grid
from vdbtool.grid.buffer import GridBuffer
from vdbtool.grid.layout import Codec, choose
from vdbtool.kernels.device import backend_of
from vdbtool.ops.filtering import filter_grid
from vdbtool.output import StrPath, open_output
from vdbtool.progress import ignore


class GridOutputs:
    """A grid's bytes and their back end, and the files that can be made of them."""

    def __init__(self, buffer: GridBuffer) -> None:
        self._buffer, self._backend = buffer, backend_of(buffer.data)

    def save(self, path: StrPath, *, codec: str = "none", checksum: bool = False) -> None:
        """Write a ``.nvdb`` file, whole or not at all. ``codec`` is none, zip or blosc."""
        check_grid_ending(path := arguments.path_of(path))
        with open_output(path) as file:
            self._write(file, codec, checksum)

    def to_bytes(self, *, codec: str = "none", checksum: bool = False) -> bytes:
        """The content of the file that ``save`` would write."""
        with io.BytesIO() as file:
            self._write(file, codec, checksum)
            return file.getvalue()

    def export(
        self,
        path: StrPath,
        *,
        format: str | None = None,
        what: Literal["voxels", "points"] | None = None,
        tiles: Literal["expand", "keep"] | None = None,
        scale: float | None = None,
        color_depth: int | None = None,
        codec: str | None = None,
        checksum: bool = False,
        half: bool = False,
        name: str | None = None,
        recenter: bool = False,
        up: Literal["y", "z"] | None = None,
        where: str | None = None,
        crop: str | ArrayLike | None = None,
    ) -> tuple[float, ...] | None:
        """Write the voxels or points, or an OpenVDB grid, as ``vdbtool export`` does.

        With ``recenter``, returns the position that was moved to zero.
        """
        from vdbtool.jobs.export import ExportOptions, export, format_of

        path = arguments.path_of(path)
        options = ExportOptions(
            format_of(path, arguments.text("format", format)),
            what=arguments.text("what", what),
            tiles=arguments.text("tiles", tiles),
            scale=arguments.number("scale", scale),
            color_depth=arguments.whole("color_depth", color_depth),
            codec=arguments.text("codec", codec),
            checksum=arguments.switch("checksum", checksum) or None,
            half=arguments.switch("half", half) or None,
            name=arguments.text("name", name),
            recenter=arguments.switch("recenter", recenter) or None,
            up=arguments.text("up", up),
        )
        with working_on(self._backend):
            return export(self._chosen(where, crop), path, options, self._backend, ignore).center

    def render(
        self,
        path: StrPath,
        *,
        size: int | Sequence[int] = (1280, 720),
        view: str | Sequence[float] | None = None,
        up: str | None = None,
        zoom: float = 1,
        perspective: bool = False,
        eye: Sequence[float] | None = None,
        look_at: Sequence[float] | None = None,
        fov: float | None = None,
        color: str = "auto",
        colormap: str | None = None,
        range: Sequence[float] | None = None,
        style: Literal["auto", "smooth", "cubes"] = "auto",
        nodes: bool = False,
        legend: bool = True,
        background: Literal["dark", "light", "none"] = "dark",
        supersample: int = 1,
        where: str | None = None,
        crop: str | ArrayLike | None = None,
    ) -> None:
        """Draw a shaded picture to a PNG file, as ``vdbtool render`` does."""
        from vdbtool.render.canvas import check_png_name, save_png
        from vdbtool.render.frame import RenderOptions
        from vdbtool.render.picture import render

        check_png_name(path := arguments.path_of(path))
        given = dict(
            size=arguments.picture_size(size),
            view=view if isinstance(view, str) else arguments.numbers("view", view, 3),
            up=arguments.text("up", up),
            zoom=arguments.number("zoom", zoom),
            perspective=arguments.switch("perspective", perspective),
            eye=arguments.numbers("eye", eye, 3),
            look_at=arguments.numbers("look_at", look_at, 3),
            fov=arguments.number("fov", fov),
            color=arguments.text("color", color),
            colormap=arguments.text("colormap", colormap),
            limits=arguments.numbers("range", range, 2),
            style=arguments.text("style", style),
            nodes=arguments.switch("nodes", nodes),
            legend=legend is None or arguments.switch("legend", legend),
            background=arguments.text("background", background),
            supersample=arguments.whole("supersample", supersample),
        )
        options = RenderOptions(**{name: v for name, v in given.items() if v is not None})
        with working_on(self._backend):
            save_png(render(self._chosen(where, crop), options, self._backend.name), path)

    def _chosen(self, where: str | None, crop: object) -> GridBuffer:
        if where is None and crop is None:
            return self._buffer
        kept = filter_grid(self._buffer, self._backend, *arguments.tests(where, crop))
        return GridBuffer(kept.data, self._buffer.source, kept.as_built)

    def _write(self, file: BinaryIO, codec: object, checksum: object) -> None:
        chosen = choose(Codec, arguments.text("codec", codec, "none").lower())
        checksum = arguments.switch("checksum", checksum)
        with working_on(self._backend):
            write_grid(file, self._buffer, codec=chosen, checksum=checksum)
