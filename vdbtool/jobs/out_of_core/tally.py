"""The default grid of a cloud that is too large to hold: its voxel size and its counts alone."""

import tempfile
from collections.abc import Iterable

import numpy as np

from vdbtool.builder.contents import Totals, contents_of
from vdbtool.builder.options import BuildOptions
from vdbtool.builder.sizing import sample_rows, suggest_voxel_size
from vdbtool.grid.transform import Transform
from vdbtool.jobs.out_of_core.executor import Job, ThreadExecutor
from vdbtool.jobs.out_of_core.scan import Scanner
from vdbtool.jobs.out_of_core.sizing import scan_positions, take_sample
from vdbtool.jobs.out_of_core.spill import spill_file, spill_folder
from vdbtool.jobs.out_of_core.union import RunUnion
from vdbtool.kernels.backend import Backend
from vdbtool.progress import Progress, ignore

_MEMORY = 128 << 20


def tally_in_parts(
    batches: Iterable[np.ndarray], name: str, backend: Backend
) -> tuple[float, Totals]:
    """Positions are read once, and kept in the system's temporary folder meanwhile."""
    with spill_folder(tempfile.gettempdir(), "TMPDIR") as folder:
        with spill_file(folder) as add:
            stored = [*map(add, batches)]
        count, options = sum(map(len, stored)), BuildOptions(type="index")
        sample = take_sample((part.read() for part in stored), sample_rows(count))
        size = suggest_voxel_size(sample, count, options.origin)
        contents = contents_of(options, sample.dtype, {}, None).placed(Transform.aligned(size))
        job = Job(name, folder, ThreadExecutor(backend, _MEMORY), Progress(), ignore)
        scanner = Scanner(options, contents, folder, node_memory=_MEMORY // 2, disk=2**62)
        runs = scan_positions(stored, scanner, job, backend)
        return size, RunUnion(runs, contents, job).totals(0)
