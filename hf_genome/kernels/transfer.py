"""Copies from the host to a device."""

import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device | str) -> Tensor:
    """Queue the copy on the current stream. Only from pinned memory does it overlap with other work.

    Torch reuses its pinned buffers, each once its copy is complete.
    """
    source = tensor.pin_memory() if torch.device(device).type == "cuda" else tensor
    return source.to(device, non_blocking=True)
