"""Rockfish's position encodings and pre-norm transformer layers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from hf_genome.kernels.dropout import Dropout
from hf_genome.models.attention import eager_attention
from hf_genome.models.rockfish.configuration import RockfishConfig


def frequencies(width: int, channels_each: int, device: torch.device | None = None) -> Tensor:
    steps = torch.arange(0, width, channels_each, device=device, dtype=torch.float32)
    return torch.exp(steps * (-math.log(10_000) / width))


def absolute_positions(index: Tensor, width: int) -> Tensor:
    """[...] to [..., width]. Sine comes first, as in the authors' code; their paper says cosine."""
    angles = index[..., None] * frequencies(width, 2, index.device)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


def alignment_positions(index: Tensor, reference_index: Tensor, query_index: Tensor, width: int) -> Tensor:
    rates = frequencies(width, 4, index.device)
    own, reference, query = (values[..., None] * rates for values in (index, reference_index, query_index))
    return torch.stack([own.sin(), own.cos(), reference.cos(), query.cos()], -1).flatten(-2)


class Attention(nn.Module):
    """The rows of `projection` are all the queries' weights, then the keys', then the values'."""

    is_causal = False

    def __init__(self, config: RockfishConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.projection = nn.Linear(config.hidden_size, 3 * config.hidden_size)
        self.output = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, mask: Tensor | None, memory: Tensor | None = None) -> Tensor:
        x, width = self.norm(x), x.shape[-1]
        if memory is None:
            parts = self.projection(x).chunk(3, -1)
        else:
            weight, bias = self.projection.weight, self.projection.bias
            keys_and_values = functional.linear(memory, weight[width:], bias[width:])
            parts = functional.linear(x, weight[:width], bias[:width]), *keys_and_values.chunk(2, -1)
        heads = [part.unflatten(-1, (self.config.num_attention_heads, -1)).transpose(1, 2) for part in parts]
        attend = ALL_ATTENTION_FUNCTIONS.get_interface(self.config._attn_implementation, eager_attention)
        attended, _ = attend(self, *heads, mask, dropout=self.config.dropout if self.training else 0.0)
        return self.output(attended.flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: RockfishConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.expansion = nn.Linear(config.hidden_size, config.intermediate_size)
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(config.intermediate_size, config.hidden_size)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.dropout(functional.gelu(self.expansion(self.norm(x)))))


class Layer(nn.Module):
    """An encoder layer or, with cross-attention, a decoder layer. The mask always hides padded signal."""

    def __init__(self, config: RockfishConfig, is_decoder: bool) -> None:
        super().__init__()
        self.self_attention = Attention(config)
        self.cross_attention = Attention(config) if is_decoder else None
        self.feed_forward = FeedForward(config)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, x: Tensor, mask: Tensor | None, memory: Tensor | None = None, wanted: slice | None = None
    ) -> Tensor:
        """A decoder layer gives only the `wanted` positions."""
        x = x + self.dropout(self.self_attention(x, mask if memory is None else None))
        if wanted is not None:
            x, mask = x[:, wanted], None if mask is None else mask[:, :, wanted]
        if self.cross_attention is not None:
            x = x + self.dropout(self.cross_attention(x, mask, memory))
        return x + self.dropout(self.feed_forward(x))
