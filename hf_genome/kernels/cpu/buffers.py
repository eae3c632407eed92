"""Memory that torch and Numba share."""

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
    """Like `torch.empty`, but the memory goes back to this thread's pool when its last view is dropped.

    The allocator returns large buffers to the system, and faulting them back in can take a third of a layer.
    """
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


def keep_freed_memory() -> None:
    """Stops glibc from giving one batch's activations back to the system, for the next to fault in again.

    It keeps up to twice the largest block that it has seen freed, and counts blocks of up to 32 MiB.
    """
    np.empty(31 * 2**20, np.uint8)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The same memory, for Numba. NumPy lacks bfloat16, so that comes as uint16."""
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()
