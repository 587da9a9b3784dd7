"""What ``raycast`` and ``nearest`` share: their last options, and how they run."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from vdbtool.cli import options, questions
from vdbtool.cli.options import option
from vdbtool.cli.signatures import joined
from vdbtool.errors import UsageError

if TYPE_CHECKING:
    from vdbtool.jobs.find import FindJob


class FindPlan(NamedTuple):
    kind: "type[FindJob]"
    grid: str
    typed: list[str] | None  #: questions given as arguments
    file: str | None  #: or a file of them


def find_command(plan: Callable[..., FindPlan]) -> Callable[..., None]:
    """A command with the options of ``plan`` and then of ``_run``."""
    return joined(plan, _run)


def _run(
    plan: FindPlan,
    max_distance: float | None = option("--max-distance D", "What is further away is a miss."),
    channels: list[str] | None = questions.CHANNELS,
    output: str | None = questions.OUTPUT,
    format: str | None = questions.FORMAT,
    scale: float | None = questions.SCALE,
    as_json: bool = options.JSON,
    no_header: bool = questions.NO_HEADER,
    name: str | None = options.GRID_NAME,
    columns: str | None = options.COLUMNS,
    text_encoding: str | None = options.TEXT_ENCODING,
    no_comments: bool = options.NO_COMMENTS,
    temp_dir: str | None = questions.TEMP_DIR,
    device: str | None = options.DEVICE,
    quiet: bool = options.QUIET,
) -> None:
    from vdbtool.cli import answers, positions
    from vdbtool.query.probe import batch_rows

    asked = questions.Request(
        plan.grid,
        plan.typed,
        plan.file,
        output,
        format,
        scale,
        temp_dir,
        columns,
        text_encoding,
        no_comments,
    )
    asked.check(f"{plan.kind.NOUN}s")
    if output is not None and (as_json or no_header):
        raise UsageError("--json and --no-header are for printed answers", "leave out -o")
    reading = asked.reading()
    job_for = partial(plan.kind, device=device, max_distance=max_distance, channels=channels)
    if output is not None:
        file = asked.open_grids()
        asked.write(file, plan.kind.open, job_for(file.one(name)).inquiry)
        return
    with positions.opened_for(plan.kind, plan.typed, plan.file, reading) as source:
        file = asked.open_grids()
        job = job_for(file.one(name))
        size = batch_rows(channel.dtype for channel in job.finder.channels)
        each_batch = partial(source.each_batch, size=size, check=file.check_unchanged)
        answers.print_hits(job, each_batch, as_json, header=not no_header)
