"""Decides whether a Triton kernel may run in place of its twin."""

import functools
import importlib.util
import logging
import threading
from collections.abc import Callable, Hashable

import torch

logger = logging.getLogger(__name__)

TRITON_DEVICE_TYPES = {"cuda"}

_one_check_at_a_time = threading.RLock()


def use_triton(
    kernel: str, self_check: Callable[..., None], device: torch.device, *variant: Hashable
) -> bool:
    """Whether `kernel` gives its twin's results on `device`.

    `self_check(device, *variant)` runs both on a small input and raises if they differ. It is called once
    for each device and variant, so `variant` should hold whatever selects a different compiled kernel.
    """
    if device.type not in TRITON_DEVICE_TYPES:
        return False
    with _one_check_at_a_time:
        return _passes(kernel, self_check, device, variant)


@functools.cache
def _passes(kernel: str, self_check: Callable[..., None], device: torch.device, variant: tuple) -> bool:
    if importlib.util.find_spec("triton") is None:
        return False
    try:
        self_check(device, *variant)
    except torch.OutOfMemoryError:
        raise  # Says nothing about the kernel, so it must not be remembered.
    except Exception as error:  # Triton's compiler and launcher raise many unrelated types.
        cause = " ".join(str(error).split())[:200]
        logger.warning(
            "The Triton %s kernel failed its check on %s (%s: %s). Using the slower reference instead.",
            *(kernel, device, type(error).__name__, cause),
        )
        return False
    return True
