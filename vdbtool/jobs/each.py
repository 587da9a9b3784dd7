"""A grid for each of many point files, in one process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from vdbtool.builder.options import BuildOptions
from vdbtool.builder.selection import Selection
from vdbtool.errors import UsageError, VdbtoolError, warn
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.jobs.build import build_within
from vdbtool.jobs.destination import Destination, default_output
from vdbtool.jobs.inputs import Inputs
from vdbtool.jobs.out_of_core.executor import with_warnings
from vdbtool.jobs.report import BuildReport
from vdbtool.jobs.resources import LEAST_LIMIT, MemoryLimits, Resources
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import select
from vdbtool.output import check_output, descriptor
from vdbtool.threads import map_in_threads, thread_count
from vdbtool.wording import printable

#: One file is read while a second is built and a third written. More only wait for the GIL.
_THREADS = 3


class Outcome(NamedTuple):
    """What became of one file: a report, or else a fault that names it."""

    input: str
    output: str
    report: BuildReport | None = None
    seconds: dict[str, float] | None = None
    fault: str | None = None


class _File(NamedTuple):
    path: str
    destination: Destination
    selection: Selection


def destinations_for(paths: Sequence[str], folder: str, like: Destination) -> list[Destination]:
    """``folder``/STEM.nvdb for each input. The folder is created if they all differ."""
    if "-" in paths or descriptor(folder) is not None:
        raise UsageError("--each reads files and writes a folder, not a pipe", "name them")
    if os.path.isfile(folder) or (folder.endswith(".nvdb") and not os.path.isdir(folder)):
        raise UsageError(f"{folder}: with --each, -o names a folder and not a file")
    sources: dict[str, str] = {}
    for path in paths:
        if (output := os.path.join(folder, default_output(path))) in sources:
            cause = f"{sources[output]} and {path} would both be built to {output}"
            raise UsageError(printable(cause), "rename one, or build them apart")
        sources[output] = path
    os.makedirs(folder, exist_ok=True)
    return [replace(like, path=output) for output in sources]


@contextmanager
def build_each(
    inputs: Inputs,
    options: BuildOptions,
    destinations: Sequence[Destination],
    backend: Backend,
    resources: Resources,
) -> Iterator[Iterator[Outcome]]:
    """Each file's outcome, in order. Threads, or else Dask's workers, share the memory limit."""
    selections = inputs.selection.for_each(len(inputs.paths))
    files = [*map(_File, inputs.paths, destinations, selections)]
    task = _BuildOne(replace(inputs.options, include=()), options, backend.name)
    with backend.active(), backend.limited_to(resources.memory_limit or 2**62):
        limit = MemoryLimits(backend, resources.memory_limit).for_parts()
        work: AbstractContextManager[Iterator[Outcome]]
        if resources.on_cluster:
            work = _on_workers(task, files, resources, backend, limit)
        else:
            work = _on_threads(task, files, limit)
        with work as outcomes:
            yield outcomes


def _on_threads(
    task: "_BuildOne", files: list[_File], limit: int
) -> AbstractContextManager[Iterator[Outcome]]:
    threads = min(_THREADS, thread_count() + 1, len(files), limit // LEAST_LIMIT)
    return map_in_threads(replace(task, memory=limit // threads), files, threads, waiting=threads)


@contextmanager
def _on_workers(
    task: "_BuildOne", files: list[_File], resources: Resources, backend: Backend, limit: int
) -> Iterator[Iterator[Outcome]]:
    from vdbtool.jobs.out_of_core.cluster import cluster
    from vdbtool.jobs.out_of_core.spill import spill_folder

    def outcomes(results: Iterator[tuple[Outcome, list[str]]]) -> Iterator[Outcome]:
        for file, (outcome, cautions) in zip(files, results, strict=True):
            for caution in cautions:
                warn(caution)
            yield outcome._replace(input=file.path, output=file.destination.path)

    with ExitStack() as stack:
        folder = stack.enter_context(spill_folder(files[0].destination.spill_parent))
        executor = stack.enter_context(cluster(resources, backend, limit, folder))
        task = replace(task, device=executor.device, memory=max(executor.memory, LEAST_LIMIT))
        work = executor.map(partial(with_warnings, task), map(_from_anywhere, files))
        yield outcomes(stack.enter_context(work))


def _from_anywhere(file: _File) -> _File:
    """With paths that do not depend on the working folder."""
    path, temp_dir = file.destination.path, file.destination.temp_dir
    destination = replace(
        file.destination,
        path=os.path.abspath(path),
        temp_dir=temp_dir and os.path.abspath(temp_dir),
    )
    return file._replace(path=os.path.abspath(file.path), destination=destination)


@dataclass(frozen=True)
class _BuildOne:
    reading: ReadOptions
    options: BuildOptions
    device: str | None
    memory: int | None = None

    def __call__(self, file: _File) -> Outcome:
        outcome, backend = Outcome(file.path, file.destination.path), select(self.device)
        try:
            check_output(file.destination.path, [file.path])
            inputs, resources = (
                Inputs([file.path], self.reading, file.selection),
                Resources(self.memory),
            )
            with backend.active():
                report, seconds = build_within(
                    inputs, self.options, file.destination, backend, resources
                )
        except (VdbtoolError, OSError, MemoryError) as error:
            name, fault = printable(file.path), str(error) or "out of memory"
            return outcome._replace(fault=fault if fault.startswith(name) else f"{name}: {fault}")
        return outcome._replace(report=report, seconds=seconds)
