"""What ``probe -o`` asks about each point of a file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from vdbtool.formats.clouds.fields import Chunk, CloudFile
from vdbtool.formats.positions import coordinates_of, voxel_columns
from vdbtool.jobs.answering import Inquiry
from vdbtool.kernels.device import CPU
from vdbtool.query.probe import Prober
from vdbtool.query.tally import Tally


@dataclass
class CloudProbe:
    """Looks up a file's points, and counts where the lookups ended if it is ``tallied``."""

    prober_for: Callable[[int | None], Prober]  #: is given the count that the file declares
    tallied: bool
    tally: Tally | None = None  #: of the last reading of the file

    def inquiry(self, cloud: CloudFile) -> Inquiry:
        prober = self.prober_for(cloud.count)
        prober.backend.synchronize()  # the grid's upload, since threads have their own streams
        self.tally = Tally(prober) if self.tallied else None
        voxel = voxel_columns(cloud.attributes, prober.world)
        questions = partial(coordinates_of, voxel=voxel)

        def note(chunk: Chunk) -> None:
            if self.tally:
                self.tally.add(questions(chunk))

        def answers(positions: np.ndarray) -> list[tuple[str, np.ndarray]]:
            found = prober.answer(positions, CPU)
            has_ijk_already = voxel and prober.whole
            ijk = [] if has_ijk_already else [("ijk", found.ijk)]
            named = [("active", found.active), ("level", found.level), ("value", found.value)]
            return [*ijk, *named, *found.channels.items()]

        return Inquiry(
            prober.grid, questions, answers, note, world=prober.world, has_voxels=bool(voxel)
        )
