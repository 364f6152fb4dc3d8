"""Running work on every core, with a bounded amount in flight."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from rsclassify.heap import reuse_blocks
from rsclassify.options import Running

Progress = Callable[[str, int, int], None]  # stage, work done, work in all

_MEMORY_A_WORKER = 128 << 20
_WORTH_THREADS = 200_000  # values to work through
_MOST_FITTING = 8  # threads, each of which holds a class's pixels
_fitting_workers: ContextVar[int | None] = ContextVar("workers", default=None)


@dataclass(frozen=True)
class Resources:
    workers: int
    memory: int  # bytes for windows in flight and decoded blocks

    @property
    def cache(self) -> int:
        """The part for decoded blocks that windows share. Half is for the windows, and the rest for GDAL."""
        return self.memory * 3 // 8

    @classmethod
    def of(cls, running: Running) -> Resources:
        workers = running.workers or usable_cores()
        if running.memory:
            return cls(workers, int(running.memory * 2**20))
        return cls(workers, int(min(max(workers, 2) * _MEMORY_A_WORKER, memory_limit() / 3)))


def memory_limit() -> float:
    """The container's, in bytes."""
    return _container_limit("memory.max") or _container_limit("memory/memory.limit_in_bytes") or math.inf


def usable_cores() -> int:
    cores = os.process_cpu_count() or 1
    quota = _container_limit("cpu.max") or _container_limit("cpu/cpu.cfs_quota_us")
    period = _container_limit("cpu.max", 1) or _container_limit("cpu/cpu.cfs_period_us")
    return min(cores, math.ceil(quota / period)) if quota and period else cores


def _container_limit(name: str, word: int = 0) -> int | None:
    try:
        value = Path("/sys/fs/cgroup", name).read_text().split()[word]
    except OSError:
        return None
    return int(value) if value.isdigit() else None


class SharedSetting:
    """A process-wide setting that holds while any thread needs it, and is then put back as it was found.

    A thread of its own applies and undoes it, because threadpoolctl lets only the thread that set a limit lift it.
    """

    def __init__(self, apply: Callable[..., AbstractContextManager[object]]) -> None:
        self._apply, self._lock, self._users, self._undo = apply, threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self, *values: object) -> Iterator[None]:
        """The values of the first user hold for all."""
        with self._lock:
            if not self._users:
                with ExitStack() as undo:
                    keeper, applied = undo.enter_context(ThreadPoolExecutor(1)), ExitStack()
                    undo.callback(lambda: keeper.submit(applied.close).result())
                    keeper.submit(lambda: applied.enter_context(self._apply(*values))).result()
                    self._undo = undo.pop_all()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


single_threaded_blas = SharedSetting(lambda: threadpool_limits(1))


@contextmanager
def in_parallel[Item, Outcome](
    work: Callable[[Item], Outcome], items: Iterable[Item], workers: int
) -> Iterator[Iterator[Outcome]]:
    """The outcomes in order. Leaving the block, also by an error or Ctrl-C, cancels what has not started."""

    def outcomes() -> Iterator[Outcome]:
        pending: deque[Future[Outcome]] = deque()
        for item in items:
            pending.append(threads.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    reuse_blocks()
    with single_threaded_blas():
        threads = ThreadPoolExecutor(workers, thread_name_prefix="rsclassify")
        started = threading.Event()
        try:
            # Ctrl-C while a thread starts would leave it unjoined, so every thread starts before any has work.
            for _ in range(workers):
                threads.submit(started.wait)
            started.set()
            yield outcomes()
        finally:
            started.set()
            threads.shutdown(cancel_futures=True)


@contextmanager
def fitting_on(workers: int | None) -> Iterator[None]:
    """How many threads the fitting within this block may use; None leaves that as it is."""
    token = _fitting_workers.set(workers or _fitting_workers.get())
    try:
        yield
    finally:
        _fitting_workers.reset(token)


def fitting_workers() -> int:
    return _fitting_workers.get() or usable_cores()


def shared_out[Item, Outcome](work: Callable[[Item], Outcome], items: Iterable[Item], values: int) -> list[Outcome]:
    """Steps of fitting, on threads if they go through enough `values` in all. Unlike with BLAS's, no bit changes."""

    def alone(item: Item) -> Outcome:
        with fitting_on(1):
            return work(item)

    if values < _WORTH_THREADS or fitting_workers() == 1:
        return list(map(work, items))
    with in_parallel(alone, items, min(fitting_workers(), _MOST_FITTING)) as outcomes:
        return list(outcomes)
