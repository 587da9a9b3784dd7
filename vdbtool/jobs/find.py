"""A run of ``raycast`` or ``nearest``: where it is answered, and what it asks of a file."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import ClassVar

import numpy as np

from vdbtool.errors import warn
from vdbtool.formats import rays
from vdbtool.formats.clouds.fields import Chunk, CloudFile
from vdbtool.formats.clouds.opening import open_cloud
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.grid.buffer import GridBuffer
from vdbtool.jobs.answering import Inquiry
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import CPU, select
from vdbtool.query.finder import Finder, Hit
from vdbtool.query.nearest import NearestFinder
from vdbtool.query.raycast import Raycaster
from vdbtool.wording import counted

_WORTH_A_GPU = 50_000  # questions: NumPy answers fewer in the time that CUDA takes to start


class FindJob:
    """Answers on the host. ``auto`` moves the work to a GPU once there has been enough of it."""

    FINDER: ClassVar[type[Finder]]
    NOUN: ClassVar[str]  #: what a question is called

    def __init__(
        self,
        grid: GridBuffer,
        device: str | None,
        max_distance: float | None,
        channels: Sequence[str] | None,
    ) -> None:
        self._grid, self._device, self._count = grid, device, 0
        self._make = partial(self.FINDER, grid, max_distance=max_distance, channels=channels)
        self.finder = self._finder_on(select(device, small=True))

    def expect(self, count: int) -> None:
        """Say that so many more questions are coming."""
        was_small, self._count = self._count < _WORTH_A_GPU, self._count + count
        if was_small and self._count >= _WORTH_A_GPU and self.finder.backend is CPU:
            self.finder = self._finder_on(select(self._device))

    def _finder_on(self, backend: Backend) -> Finder:
        finder = self._make(backend)
        backend.synchronize()  # the grid's upload, since threads have their own streams
        return finder

    def answer(self, questions: np.ndarray) -> Hit:
        return self.finder.answer(questions, CPU)

    @staticmethod
    def open(path: str, reading: ReadOptions) -> AbstractContextManager[CloudFile]:
        return open_cloud(path, reading)

    @staticmethod
    def columns(cloud: CloudFile) -> tuple[str, ...]:
        """The attributes that follow a point's position in its question."""
        return ()

    @classmethod
    def read(cls, cloud: CloudFile, size: int) -> Iterator[np.ndarray]:
        """A file's questions. Those that are not finite stay, so that the answers line up."""
        columns, faulty = cls.columns(cloud), 0
        for chunk in cloud.chunks(wanted=columns, size=size):
            yield (questions := _questions(columns, chunk))
            faulty += len(questions) - int(np.isfinite(questions).all(axis=1).sum())
        if faulty:
            rows = counted(faulty, "row")
            warn(f"{cloud.name}: a miss for {rows} with a number that is missing or not finite")

    def inquiry(self, cloud: CloudFile) -> Inquiry:
        def note(chunk: Chunk) -> None:
            self.expect(len(chunk.xyz))

        def answers(questions: np.ndarray) -> list[tuple[str, np.ndarray]]:
            named = dict(vars(self.answer(questions)))
            channels = named.pop("channels")
            return [*named.items(), *channels.items()]

        questions = partial(_questions, self.columns(cloud))
        return Inquiry(self._grid, questions, answers, note, width=self.FINDER.WIDTH)


class NearestJob(FindJob):
    FINDER, NOUN = NearestFinder, "position"


class RaycastJob(FindJob):
    FINDER, NOUN = Raycaster, "ray"
    open = staticmethod(rays.open_rays)
    columns = staticmethod(rays.direction_columns)


def _questions(columns: tuple[str, ...], chunk: Chunk) -> np.ndarray:
    return np.column_stack([chunk.xyz, *(chunk.attributes[name] for name in columns)])
