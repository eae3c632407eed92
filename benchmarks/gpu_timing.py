"""Times a call on a device, with the same code on a GPU and in a rehearsal on the CPU."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

import torch

Size = TypeVar("Size")


def sized(device: str, full: Size, tiny: Size) -> Size:
    return tiny if device == "cpu" else full


def seconds_per_call(function: Callable[[], object], device: str) -> float:
    """Launching included: the median of several runs of many calls, after a run that warms up."""
    runs, calls, times = *sized(device, (5, 10), (1, 1)), []
    for _ in range(1 + runs):
        start = time.perf_counter()
        for _ in range(calls):
            function()
        torch.get_device_module(device).synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])
