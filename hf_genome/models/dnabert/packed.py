"""DNABERT for inference: no padding, fused kernels, and only the wanted tokens through the last layer."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_genome.kernels.attention import Packing, attention
from hf_genome.kernels.depthwise import packed_depthwise_conv
from hf_genome.kernels.transfer import upload
from hf_genome.models.dnabert.configuration import DnaBertConfig
from hf_genome.models.dnabert.kmers import PAD
from hf_genome.models.dnabert.modeling import DnaBertForTokenClassification, DnaBertLayer
from hf_genome.models.weights import ROWS_STEP, Function, Weights

FEW_ROWS_STEP = 16  # For a batch's [CLS] tokens, which rounding to ROWS_STEP would multiply.


class Request(NamedTuple):
    """One sequence's token ids, with [CLS] and [SEP], and one or more places among them."""

    ids: np.ndarray
    wanted: np.ndarray


class _Batch(NamedTuple):
    ids: Tensor
    positions: Tensor
    wanted_rows: Tensor
    tokens: Packing
    wanted: Packing


class _PackedLayer:
    def __init__(self, layer: DnaBertLayer, config: DnaBertConfig, weights: Weights, is_last: bool) -> None:
        self.heads, self.dtype, own = config.num_attention_heads, weights.dtype, layer.attention.self
        self.taps = None if layer.convolution is None else weights.copy(layer.convolution.taps)
        if self.taps is not None:
            self.taps[:, config.convolution_size // 2] += 1  # The residual connection.
        self.query = weights.linear(own.query) if is_last else None
        self.projection = weights.joined(*[own.query] * (not is_last), own.key, own.value)
        self.attention_output = weights.linear(layer.attention.output.dense)
        self.attention_norm = weights.norm(layer.attention.output.LayerNorm, post_norm=True)
        is_gelu = config.hidden_act == "gelu"
        self.expansion = weights.linear(layer.intermediate.dense, gelu=is_gelu)
        self.activation = nn.Identity() if is_gelu else layer.intermediate.intermediate_act_fn
        self.output = weights.linear(layer.output.dense)
        self.norm = weights.norm(layer.output.LayerNorm, post_norm=True)

    def __call__(self, stream: Tensor, x: Tensor, batch: _Batch) -> tuple[Tensor, Tensor]:
        """`x` is the float32 `stream` in the type of the products."""
        if self.taps is not None:
            stream = packed_depthwise_conv(stream, self.taps, batch.tokens)
            x = stream.to(self.dtype)
        head_shape = self.heads, x.shape[1] // self.heads
        parts = self.projection(x).view(len(x), -1, *head_shape).unbind(1)
        query, queries = parts[0], batch.tokens
        if self.query is not None:
            stream, queries = stream.index_select(0, batch.wanted_rows), batch.wanted
            query = self.query(stream.to(self.dtype)).view(-1, *head_shape)
        attended = attention(query, parts[-2], parts[-1], queries, batch.tokens, shapes_vary=True)
        x = self.attention_norm(stream, self.attention_output(attended.flatten(1)))
        return stream, self.norm(stream, self.output(self.activation(self.expansion(x))))


class PackedDnaBert:
    """A snapshot of `model`. The residual stream and the heads stay in float32 at every precision.

    Attributes:
        classifier: from the state of [CLS], or if `labels_tokens` of any token, to logits. None without one.
        masked_head: from a token's state to logits over the vocabulary. None without one.
    """

    @torch.no_grad()
    def __init__(self, model: PreTrainedModel, device: torch.device, precision: str) -> None:
        config, bert, weights = model.config, model.base_model, Weights(device, precision)
        self.device, self.dtype, embeddings = device, weights.dtype, bert.embeddings
        self.words = weights.copy(embeddings.word_embeddings.weight)
        self.positions = weights.copy(embeddings.position_embeddings.weight)
        self.positions += weights.copy(embeddings.token_type_embeddings.weight[0])
        self.norm = weights.norm(embeddings.LayerNorm, post_norm=True)
        layers = bert.encoder.layer
        self.layers = [_PackedLayer(layer, config, weights, layer is layers[-1]) for layer in layers]
        self.bytes_per_row = (10 * config.hidden_size + config.intermediate_size) * 4

        self.labels_tokens = isinstance(model, DnaBertForTokenClassification)
        self.classifier: Function | None = None
        if hasattr(model, "classifier"):
            pooler = () if self.labels_tokens else (bert.pooler.dense, bert.pooler.activation)
            self.classifier = self._head(*pooler, model.classifier)
        self.masked_head = self._head(model.cls.predictions) if hasattr(model, "cls") else None

    def _head(self, *modules: nn.Module) -> Function:
        return copy.deepcopy(nn.Sequential(*modules)).to(self.device, torch.float32).requires_grad_(False)

    @torch.no_grad()
    def __call__(self, requests: Sequence[Request]) -> Tensor:
        """[wanted tokens, width] in float32: the last layer's states, request after request."""
        batch = self._batch(requests)
        stream = self.words.index_select(0, batch.ids).add_(self.positions.index_select(0, batch.positions))
        x = self.norm(stream, torch.zeros_like(stream, dtype=self.dtype))
        for layer in self.layers:
            stream, x = layer(stream, x, batch)
        return stream[: sum(len(request.wanted) for request in requests)]

    def _batch(self, requests: Sequence[Request]) -> _Batch:
        ids, wanted = [request.ids for request in requests], [request.wanted for request in requests]
        if self.device.type == "cpu":
            _round_up(ids, wanted)
        lengths, counts = (np.fromiter(map(len, arrays), np.int64) for arrays in (ids, wanted))
        starts = lengths.cumsum() - lengths
        # Only the blank sequence can be longer than a very small model's window.
        positions = (np.arange(lengths.sum()) - starts.repeat(lengths)) % len(self.positions)
        arrays = np.concatenate(ids), positions, np.concatenate(wanted) + starts.repeat(counts)
        on_device = [upload(torch.from_numpy(array), self.device) for array in arrays]
        tokens, queries = (Packing(torch.from_numpy(sizes), self.device) for sizes in (lengths, counts))
        return _Batch(on_device[0], on_device[1], on_device[2], tokens, queries)


def _round_up(ids: list[np.ndarray], wanted: list[np.ndarray]) -> None:
    """Add a blank sequence, and want the last token again and again, so that few shapes ever occur."""
    if spare := -sum(map(len, ids)) % ROWS_STEP:
        ids.append(np.full(spare, PAD))
        wanted.append(np.zeros(1, np.int64))
    count = sum(map(len, wanted))
    spare = -count % (FEW_ROWS_STEP if count < ROWS_STEP else ROWS_STEP)
    wanted[-1] = np.concatenate([wanted[-1], wanted[-1][-1:].repeat(spare)])
