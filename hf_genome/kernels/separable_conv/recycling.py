"""Reuse of large CPU buffers. The allocator returns them to the system, and faulting the pages back in
for every layer can cost a third of its time."""

import threading
import weakref

import numpy as np
import torch

_ALIGNMENT = 64


class _FreeBuffers(threading.local):
    def __init__(self) -> None:
        self.buffers: list[np.ndarray] = []


_free = _FreeBuffers()


def recycled_tensor(rows: int, columns: int, dtype: torch.dtype) -> torch.Tensor:
    """Like `torch.empty`, but the memory goes back to this thread's pool when its last view is dropped."""
    size, buffers = rows * columns * dtype.itemsize, _free.buffers
    buffers.sort(key=len)
    fitting = [index for index, buffer in enumerate(buffers) if len(buffer) >= size + _ALIGNMENT]
    if fitting:
        buffer = buffers.pop(fitting[0])
    else:
        del buffers[-1:]  # Replacing a buffer that is too small keeps the pool from growing.
        buffer = np.empty(size + _ALIGNMENT, np.uint8)
    view = buffer[-buffer.ctypes.data % _ALIGNMENT :][:size]
    weakref.finalize(view, buffers.append, buffer)
    return torch.from_numpy(view).view(dtype).view(rows, columns)
