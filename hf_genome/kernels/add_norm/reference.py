"""A residual addition and the layer norm after it, in plain torch."""

from torch import Tensor
from torch.nn import functional


def add_norm(
    stream: Tensor, update: Tensor, weight: Tensor, bias: Tensor, eps: float, post_norm: bool = False
) -> Tensor:
    normed = functional.layer_norm(stream.add_(update), weight.shape, weight, bias, eps)
    if post_norm:
        stream.copy_(normed)
    return normed.to(update.dtype)
