"""Turns a transformer's layers into functions for inference on packed sequences."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hf_genome.kernels.add_norm import add_norm
from hf_genome.kernels.linear import linear
from hf_genome.kernels.precision import ACTIVATION_DTYPES

ROWS_STEP = 64  # Rows are rounded up to a multiple. oneDNN compiles kernels for each number that it meets.

Function = Callable[[Tensor], Tensor]


class Weights:
    """Copies parameters to the device, as the kernels want them."""

    def __init__(self, device: torch.device, precision: str) -> None:
        self.device, self.dtype = device, ACTIVATION_DTYPES[precision]

    def copy(self, parameter: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        return parameter.detach().to(self.device, dtype, copy=True)

    def linear(self, layer: nn.Linear, rows: slice = slice(None), gelu: bool = False) -> Function:
        return linear(
            self.copy(layer.weight[rows], self.dtype), self.copy(layer.bias[rows], self.dtype), gelu
        )

    def joined(self, *layers: nn.Linear) -> Function:
        """One product for layers that take the same input. Their outputs lie side by side."""
        weight = torch.cat([layer.weight for layer in layers])
        bias = torch.cat([layer.bias for layer in layers])
        return linear(self.copy(weight, self.dtype), self.copy(bias, self.dtype))

    def norm(self, layer: nn.LayerNorm, post_norm: bool = False) -> Callable[[Tensor, Tensor], Tensor]:
        """A function that adds an update to the stream, and returns the stream's norm."""
        weight, bias = self.copy(layer.weight), self.copy(layer.bias)
        return lambda stream, update: add_norm(stream, update, weight, bias, layer.eps, post_norm)
