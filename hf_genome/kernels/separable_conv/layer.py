"""The weights and calling convention that every implementation shares."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

CHANNEL_MULTIPLE = 16  # One AVX-512 register of floats, and one tensor-core step.
FUSED_ACTIVATIONS = ("identity", "relu", "swish")


@dataclass(frozen=True)
class SeparableLayer:
    """`activation(weight @ concatenate(depthwise(x, taps), residual) + bias)`, with float32 weights.

    taps: [in, width], of odd width and centred on the frame; None leaves `x` as it is.
    weight: [out, in + residual channels].
    bias: [out].
    All channel counts are multiples of `CHANNEL_MULTIPLE`.
    """

    taps: Tensor | None
    weight: Tensor
    bias: Tensor
    activation: str = "identity"


class SeparableConv(Protocol):
    def __call__(self, x: Tensor, keep: Tensor, residual: Tensor | None = None) -> Tensor:
        """Map x [in, frames] to [out, frames], with zeros where the boolean `keep` [frames] is false.

        Any memory layout is accepted. The result has the layout that the next layer reads fastest.
        """
