"""Processes that decode for a reader. Requests are pickled to their input, and answers to their output.

`multiprocessing` would either fork a process that has threads, or run the user's script again.
"""

import contextlib
import fcntl
import itertools
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from hf_genome.errors import InputError

Result = TypeVar("Result")

MOST_WORKERS = 8
PIPE_BYTES = 2**20  # The reader waits for the GIL each time that it has emptied the pipe.

_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_count() -> int:
    """Half of the cores, which leaves the rest to whatever uses the reads."""
    return max(1, min(MOST_WORKERS, usable_cores() // 2))


class Worker:
    """Python, run with `arguments`."""

    def __init__(self, *arguments: str) -> None:
        command, pipe = [sys.executable, "-P", *arguments], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self._process.stdin is not None and self._process.stdout is not None
        self._requests, self._answers = self._process.stdin, self._process.stdout
        with contextlib.suppress(AttributeError, OSError):  # Only on Linux, and within the user's limit.
            fcntl.fcntl(self._answers, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def send(self, *request: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` reports it, in its turn.
            pickle.dump(request, self._requests)
            self._requests.flush()

    def receive(self, path: Path) -> Any:
        """The next answer, which is about `path`."""
        try:
            return pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError) as error:
            library = "FAST5" if path.suffix.lower() == ".fast5" else "SLOW5"
            raise InputError(
                f"{path}: damaged, as the {library} library crashed on it. Copy it again."
            ) from error

    def ask(self, path: Path, *request: object) -> Iterator[Any]:
        """The answers to a request about `path`. The caller knows how many there are."""
        self.send(*request)
        while True:
            yield self.receive(path)

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()


def map_in_processes(function: Callable[..., Result], tasks: Iterable[tuple]) -> Iterator[Result]:
    """`function(*task)` for each task in order, working a little ahead. A task starts with its file."""

    def answer(worker: Worker, path: Path) -> Result:
        result = worker.receive(path)
        if isinstance(result, Exception):
            raise result
        return result

    with contextlib.ExitStack() as stack:
        pool = [
            stack.enter_context(contextlib.closing(Worker("-c", _SERVE, *sys.path)))
            for _ in range(worker_count())
        ]
        waiting = deque[tuple[Worker, Path]]()
        for worker, task in zip(itertools.cycle(pool), tasks):
            worker.send(function, *task)
            waiting.append((worker, task[0]))
            if len(waiting) == 2 * len(pool):
                yield answer(*waiting.popleft())
        yield from itertools.starmap(answer, waiting)


def serve() -> None:
    while True:
        function, *arguments = pickle.load(sys.stdin.buffer)
        try:
            result = function(*arguments)
        except Exception as error:
            result = error
        pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()
