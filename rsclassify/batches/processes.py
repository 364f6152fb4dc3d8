"""Processes for small scenes, which spend too much of their time in Python for threads to fill the cores.

Unlike those of `multiprocessing`, they never import the caller's script, and they end when their parent is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from rsclassify.errors import InputError
from rsclassify.pool import single_threaded_blas

# Ctrl-C reaches the whole process group, and is for the parent to act on.
_PROGRAM = f"import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); import {__name__} as module; module.serve()"


class Processes:
    """Calls `work` in another process for each thread that calls it. One that crashes is replaced."""

    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work, self._lock, self._closed = pickle.dumps(work), threading.Lock(), False
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def __call__(self, item: Any) -> Any:
        thread, request = threading.get_ident(), pickle.dumps(item)
        with self._lock:
            if self._closed:
                raise InputError("The batch was stopped.")
            if thread not in self._running:
                self._running[thread], request = _start(), self._work + request
            process = self._running[thread]
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except OSError, EOFError, ValueError, pickle.UnpicklingError:
            with self._lock:
                self._running.pop(thread, None)
            status = _end(process)
            raise InputError(
                f"Its process died, with status {status}. The file may be damaged, or memory short."
            ) from None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._running:
                _end(self._running.popitem()[1])


def can_start() -> bool:
    """In a program that embeds Python, as QGIS does, the executable is that program."""
    return os.path.basename(sys.executable or "").lower().startswith("python")


def _start() -> subprocess.Popen[bytes]:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
    )


def _end(process: subprocess.Popen[bytes]) -> int:
    process.kill()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
    return process.wait()


def serve() -> None:
    """In the process: the work comes first on stdin, then its items."""
    requests: SimpleQueue[Any] = SimpleQueue()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies

    def listen() -> None:
        try:
            with open(0, "rb") as stream:
                while True:
                    requests.put(pickle.load(stream))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    work = requests.get()
    with single_threaded_blas():
        while True:
            pickle.dump(work(requests.get()), replies)
            replies.flush()
