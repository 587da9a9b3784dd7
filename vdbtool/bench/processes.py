"""Run whole commands and pipelines, for their time and their memory."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

from vdbtool.errors import VdbtoolError

VDBTOOL = "-m", "vdbtool"
Command = Sequence[object]  #: Python's arguments
_POLL_SECONDS = 0.02


class Finished(NamedTuple):
    seconds: float
    stdout: str


class Runner(NamedTuple):
    """Runs pipelines, of one command or more. Their ``output`` is a new file each time."""

    runs: int  #: for each median
    environment: Mapping[str, str]

    def once(self, *pipeline: Command, output: Path | None = None) -> Finished:
        if output:
            output.unlink(missing_ok=True)  # to free its pages is no part of the work
        start = time.perf_counter()
        with self._started(pipeline) as children:
            stdout = children[-1].communicate()[0]
        return Finished(time.perf_counter() - start, stdout)

    def median(self, *pipeline: Command, output: Path | None = None) -> Finished:
        return sorted(self.once(*pipeline, output=output) for _ in range(self.runs))[self.runs // 2]

    def peak_bytes(self, *pipeline: Command) -> int:
        """The sum of each command's greatest resident memory. The last must print nothing."""
        with self._started(pipeline) as children:
            peaks = dict.fromkeys(children, 0)
            while running := [child for child in children if child.poll() is None]:
                peaks |= {child: max(peaks[child], peak_resident(child.pid)) for child in running}
                time.sleep(_POLL_SECONDS)
        return sum(peaks.values())

    @contextmanager
    def _started(self, pipeline: Sequence[Command]) -> Iterator[list[subprocess.Popen[str]]]:
        """The processes, which have all succeeded once the block has been left."""
        children: list[subprocess.Popen[str]] = []
        with TemporaryFile() as errors:
            with ExitStack() as waiting:
                for command in pipeline:
                    source = children[-1].stdout if children else None
                    child = subprocess.Popen(
                        [sys.executable, *map(str, command)],
                        stdin=source,
                        stdout=subprocess.PIPE,
                        stderr=errors,
                        text=True,
                        env={**os.environ, **self.environment},
                    )
                    children.append(waiting.enter_context(child))
                    if source:
                        source.close()  # or its writer would never learn that the reader has gone
                try:
                    yield children
                except BaseException:
                    for child in children:
                        child.terminate()
                    raise
            if any(child.returncode for child in children):
                errors.seek(0)
                said = errors.read().decode(errors="replace").strip()
                raise VdbtoolError(f"a timed command failed: {said}")


def peak_resident(pid: int) -> int:
    """Linux's high-water mark, or elsewhere what is resident now. (A child's ``ru_maxrss`` starts
    at its parent's.)"""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(match[1])
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0
