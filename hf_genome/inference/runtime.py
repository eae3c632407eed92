"""Where and how a network runs: the device, the precision, and the threads or streams that feed it."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from hf_genome.errors import InputError
from hf_genome.kernels.precision import ACTIVATION_DTYPES, best_precision

CPU_ACTIVATION_BYTES = 2**30  # Shared among all threads.
GPU_NETWORK_WORKERS = 2  # One batch is copied while the other is computed.


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    threads: int

    @classmethod
    def choose(
        cls, device: str | torch.device = "auto", precision: str = "auto", threads: int | None = None
    ) -> "Runtime":
        chosen = _choose_device(device)
        if precision == "auto":
            precision = best_precision(chosen)
        if precision not in ACTIVATION_DTYPES:
            raise InputError(f"unknown precision {precision!r}. Choose auto, {', '.join(ACTIVATION_DTYPES)}.")
        if precision == "int8" and chosen.type != "cpu":
            raise InputError(f"int8 runs only on the CPU. On {chosen}, choose the precision auto.")
        if threads is not None and threads < 1:
            raise InputError(f"the number of threads must be at least 1, got {threads}.")
        return cls(chosen, precision, threads or torch.get_num_threads())

    @property
    def is_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def network_workers(self) -> int:
        return self.threads if self.is_cpu else GPU_NETWORK_WORKERS

    @property
    def helper_workers(self) -> int:
        """For each light step around the network. More than a few would only fight over the GIL."""
        return min(4, 1 + self.threads // 8 if self.is_cpu else self.threads)

    def activation_bytes_per_worker(self) -> int:
        total = torch.cuda.mem_get_info(self.device)[0] // 2 if self.is_cuda else CPU_ACTIVATION_BYTES
        return total // self.network_workers


class Lanes:
    """Keeps the workers of one step out of each other's way: each has its own CPU cores and stream."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._default_threads = runtime, torch.get_num_threads()
        self._idle_streams: list[torch.cuda.Stream] = []  # Reused, as torch caches memory for each stream.

    @contextlib.contextmanager
    def enter(self, cores: int = 1) -> Iterator[None]:
        """For a worker thread. On leaving, the work is complete, so any other thread may use its results."""
        if torch.get_num_threads() != cores:
            torch.set_num_threads(cores)
            # That also became the default for threads yet to start, which only another thread can undo.
            undo = threading.Thread(target=torch.set_num_threads, args=[self._default_threads])
            undo.start()
            undo.join()
        with self.on_device():
            yield

    @contextlib.contextmanager
    def on_device(self) -> Iterator[None]:
        try:
            with self._own_stream() if self._runtime.is_cuda else contextlib.nullcontext():
                yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"{self._runtime.device} has too little free memory. Free some, or choose another device."
            ) from error

    @contextlib.contextmanager
    def _own_stream(self) -> Iterator[None]:
        try:
            stream = self._idle_streams.pop()
        except IndexError:
            stream = torch.cuda.Stream(self._runtime.device)
        try:
            with torch.cuda.device(self._runtime.device), torch.cuda.stream(stream):
                yield
        finally:
            stream.synchronize()
            self._idle_streams.append(stream)


def _choose_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"unknown device {name!r}. Choose auto, cpu, cuda or cuda:N.") from error
    if device.type == "cpu":
        return device
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    count = torch.accelerator.device_count() if accelerator and accelerator.type == device.type else 0
    if (device.index or 0) >= count:
        raise InputError(f"there is no device {device}: torch {torch.__version__} sees {count} of that kind.")
    return (
        torch.device(device.type, torch.accelerator.current_device_index())
        if device.index is None
        else device
    )
