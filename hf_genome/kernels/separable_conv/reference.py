"""The separable convolution in plain torch."""

import torch
from torch import Tensor
from torch.nn import functional

from hf_genome.kernels.separable_conv.layer import SeparableLayer

# Each maps zero to zero, so masked frames stay masked.
ACTIVATIONS = {
    "identity": torch.nn.Identity(),
    "relu": torch.nn.ReLU(),
    "swish": torch.nn.SiLU(),
    "gelu": torch.nn.GELU(),
    "leaky_relu": torch.nn.LeakyReLU(),
}


class ReferenceSeparableConv:
    def __init__(self, layer: SeparableLayer, device: torch.device, dtype: torch.dtype) -> None:
        self.taps = None if layer.taps is None else layer.taps[:, None].to(device, dtype)
        self.weight = layer.weight.to(device, dtype)
        self.bias = layer.bias[:, None].to(device, dtype)
        self.activation = ACTIVATIONS[layer.activation]

    def __call__(self, x: Tensor, keep: Tensor, residual: Tensor | None = None) -> Tensor:
        if self.taps is not None:
            x = functional.conv1d(x, self.taps, padding="same", groups=len(x))
        if residual is not None:
            x = torch.cat([x, residual])
        return self.activation(torch.addmm(self.bias, self.weight, x)).masked_fill_(~keep, 0)
