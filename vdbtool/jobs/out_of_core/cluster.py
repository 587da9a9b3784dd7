"""An executor of Dask workers. Points and grids travel through the file system, and only places and
counts through Dask, whose scheduler runs a lost worker's tasks again."""

import logging
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from itertools import islice
from multiprocessing import resource_tracker
from typing import Any

import vdbtool
from vdbtool.errors import VdbtoolError, naming, warn
from vdbtool.jobs.resources import LEAST_LIMIT, MemoryLimits, Resources
from vdbtool.kernels.backend import Backend
from vdbtool.kernels.device import select, usable_gpus
from vdbtool.threads import R, T

_REMEDY = "install vdbtool with its cluster extra"

try:
    import dask
    import distributed
    from distributed.comm import CommClosedError
    from distributed.utils import silence_logging_cmgr
except ImportError:
    raise VdbtoolError("--workers and --scheduler need Dask", _REMEDY) from None


_TASKS_AHEAD = 16  # for each thread, so that one slow file holds up nobody
_WAIT_SECONDS = 30  # for a scheduler to have a worker
_LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}

#: Dask always opens HTTP ports; these serve nothing.
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class DaskExecutor:
    remote = True

    def __init__(self, client: Any, memory: int, limit: int, device: str | None) -> None:
        self._client, self.memory, self.limit, self.device = client, memory, limit, device
        threads = client.nthreads()
        self.workers, self.threads = len(threads), sum(threads.values())

    @contextmanager
    def map(self, task: Callable[[T], R], items: Iterable[T]) -> Iterator[Iterator[R]]:
        submitted = (self._client.submit(_Call(task, item), pure=False) for item in items)
        pending: deque[Any] = deque()

        def results() -> Iterator[R]:
            pending.extend(islice(submitted, _TASKS_AHEAD * self.threads))
            while pending:
                yield self._result(pending[0])
                pending.popleft()
                pending.extend(islice(submitted, 1))

        try:
            yield results()
        finally:
            for future in pending:
                future.release()

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(_WAIT_SECONDS)
            except TimeoutError:
                _wait_for_a_worker(self._client)
            except distributed.KilledWorker:
                cause = "workers died again and again on one task, perhaps for want of memory"
                raise VdbtoolError(cause, "give a lower --memory-limit") from None
            except (CancelledError, CommClosedError):
                raise VdbtoolError("the scheduler went away", "start it, and build again") from None


class _Call:
    """Keeps Dask from searching an argument's tuples and lists for tasks of its own."""

    def __init__(self, task: Callable[[T], Any], item: T) -> None:
        self._task, self._item = task, item

    def __call__(self) -> Any:
        return self._task(self._item)


@contextmanager
def cluster(
    resources: Resources, backend: Backend, limit: int, folder: str
) -> Iterator[DaskExecutor]:
    """Local workers share ``limit``. A scheduler's workers each have the limit asked for."""
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        if resources.scheduler is not None:
            client = stack.enter_context(_connect(resources.scheduler))
            yield _remote_workers(client, resources, folder)
            return
        devices = _local_devices(resources, backend)
        local = stack.enter_context(local_cluster(devices, folder))
        client = stack.enter_context(distributed.Client(local, set_as_default=False))
        yield DaskExecutor(client, max(limit // len(devices), LEAST_LIMIT // 2), limit, None)


def _local_devices(resources: Resources, backend: Backend) -> list[str]:
    count = resources.workers or 1
    if not backend.is_gpu:
        return ["cpu"] * count
    named = ":" in (resources.device or os.environ.get("VDBTOOL_DEVICE", ""))
    gpus = [backend.name] if named else [f"cuda:{gpu}" for gpu in usable_gpus()]
    if count > len(gpus):
        warn(f"each worker takes a GPU of its own, so this starts {len(gpus)}, not {count}")
    return gpus[:count]


@contextmanager
def local_cluster(devices: list[str], folder: str) -> Iterator[Any]:
    """One process for each device, which a nanny starts again if it dies.

    Dask runs whatever it is sent, and any user of a machine can reach its loopback. So these
    processes speak TLS, with a key that is made here and that only they are given.
    """
    try:
        security = distributed.Security.temporary()
    except ImportError:
        raise VdbtoolError("--workers needs cryptography, for its keys", _REMEDY) from None
    private = {"protocol": "tls://", "security": security, **_LOOPBACK}
    common = {"nthreads": 1, "memory_limit": 0, "local_directory": folder, **private}
    common["silence_logs"] = logging.CRITICAL
    workers = {
        number: {"cls": distributed.Nanny, "options": {**common, "env": {"VDBTOOL_DEVICE": device}}}
        for number, device in enumerate(devices)
    }
    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **private}}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
        with _children_deaf_to_ctrl_c():
            started = distributed.SpecCluster(
                workers, scheduler, security=security, silence_logs=logging.CRITICAL
            )
            stack.enter_context(started)
        yield started


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal sends it to every process, and workers would answer with tracebacks.

    Threads that start in this block inherit the mask, and so do the workers that they ever spawn.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # starting later, it would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _connect(address: str) -> Any:
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = "no Dask scheduler answers" if isinstance(error, OSError) else "not an address"
        raise VdbtoolError(f"{address}: {cause}", "give one such as tcp://HOST:8786") from None


def _wait_for_a_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise VdbtoolError(f"{client.scheduler.address}: has no workers", "start some") from None


def _remote_workers(client: Any, resources: Resources, folder: str) -> DaskExecutor:
    _wait_for_a_worker(client)
    try:
        asked = resources.device, resources.memory_limit
        limits = client.run(_inspect, vdbtool.__version__, folder, *asked)
    except ImportError:
        raise VdbtoolError(f"{resources.scheduler}: a worker lacks vdbtool", "install it") from None
    threads = client.nthreads()
    memory = min(limit // threads.get(worker, 1) for worker, limit in limits.items())
    memory = max(memory, LEAST_LIMIT // 2)
    return DaskExecutor(client, memory, min(limits.values()), resources.device)


def _inspect(
    version: str, folder: str, device: str | None, limit: int | None, dask_worker: Any
) -> int:
    """On a worker: check that it can take part, and give its memory."""
    with naming(f"worker {dask_worker.address}"):
        if version != vdbtool.__version__:
            raise VdbtoolError(f"has vdbtool {vdbtool.__version__}", f"install {version}")
        if not os.access(folder, os.W_OK):
            remedy = "workers must run as you, and see inputs, output and --temp-dir as you do"
            raise VdbtoolError(f"cannot write to {os.path.dirname(folder)}", remedy)
        backend = select(device)
    own = dask_worker.memory_manager.memory_limit  # Dask pauses a worker that nears it
    with backend.active():
        return min(MemoryLimits(backend, limit).for_parts(), own // 2 if own else 2**62)
