"""DNABERT as transformers' BERT modules. The weights have BERT's names."""

import dataclasses
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import initialization
from transformers.models.bert import modeling_bert as bert
from transformers.utils import ModelOutput

from hf_genome.errors import InputError
from hf_genome.kernels.depthwise import depthwise_conv
from hf_genome.kernels.dropout import Dropout
from hf_genome.models.dnabert.configuration import DnaBertConfig
from hf_genome.models.dnabert.kmers import FIRST_KMER, kmer_codes
from hf_genome.models.packaged import Packaged

OWN_SHARE = 0.3  # Of a k-mer's first embedding, the part that it shares with no other.


class TokenConvolution(nn.Module):
    def __init__(self, config: DnaBertConfig) -> None:
        super().__init__()
        self.taps = nn.Parameter(torch.empty(config.hidden_size, config.convolution_size))

    def forward(self, x: Tensor, is_real: Tensor | None) -> Tensor:
        """x: [batch, tokens, width]. is_real: [batch, tokens], false on padding."""
        return x + depthwise_conv(x if is_real is None else x * is_real[..., None], self.taps)


class DnaBertLayer(bert.BertLayer):
    def __init__(self, config: DnaBertConfig, layer_idx: int) -> None:
        super().__init__(config, layer_idx)
        self.convolution = TokenConvolution(config) if config.convolution_size else None
        for part in self.attention.output, self.output:
            part.dropout = Dropout(config.hidden_dropout_prob)

    def forward(
        self, hidden_states: Tensor, attention_mask: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        if hidden_states.is_cpu and torch.is_autocast_enabled("cpu"):
            # Otherwise each sum and norm would be in float32, and each product would cast its input again.
            hidden_states = hidden_states.to(torch.get_autocast_dtype("cpu"))
        if self.convolution is not None:
            hidden_states = self.convolution(hidden_states, _real_tokens(attention_mask))
        return super().forward(hidden_states, attention_mask, *args, **kwargs)


def _real_tokens(mask: Tensor | None) -> Tensor | None:
    """Each attention backend has its own form of mask."""
    if mask is None or mask.ndim == 2:
        return mask
    return mask[:, 0, 0] == 0 if mask.is_floating_point() else mask[:, 0, 0]


class _DnaBert(Packaged):
    config: DnaBertConfig
    config_class = DnaBertConfig
    accepts_loss_kwargs = False  # The loss is already a mean, so Trainer must scale it for accumulation.
    _supports_flex_attn = False
    _no_split_modules = ["BertEmbeddings", "DnaBertLayer"]  # noqa: RUF012

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)  # type: ignore[misc]
        if isinstance(module, TokenConvolution):
            initialization.normal_(module.taps, std=(2 * self.config.convolution_size) ** -0.5)
        elif isinstance(module, bert.BertEmbeddings) and not module.word_embeddings.weight.is_meta:
            _start_embeddings(module, self.config)


def _start_embeddings(embeddings: bert.BertEmbeddings, config: DnaBertConfig) -> None:
    """K-mers start alike as far as their bases are, and positions and segments start faint."""
    k, deviation, words = config.kmer_size, config.initializer_range, embeddings.word_embeddings.weight
    bases = torch.randn(k, 4, config.hidden_size, device="cpu") * deviation / k**0.5
    first = words.detach().clone()
    first[FIRST_KMER:] *= OWN_SHARE
    first[FIRST_KMER:] += bases[range(k), kmer_codes(k).astype(int)].sum(1).to(first)
    initialization.copy_(words, first)
    for faint in embeddings.position_embeddings, embeddings.token_type_embeddings:
        initialization.normal_(faint.weight, std=deviation / 4)


def _refuse_too_many_tokens(embeddings: bert.BertEmbeddings, _: Any, inputs: dict[str, Any]) -> None:
    ids, most = inputs.get("input_ids"), embeddings.position_embeddings.num_embeddings
    if ids is not None and ids.shape[1] > most:
        raise InputError(
            f"a sequence has {ids.shape[1]:,} tokens, but the model takes {most:,} at once. To tile it, use "
            "hf_genome.SequenceScorer, `hf-genome predict` or `hf-genome embed`. "
            "To drop its end, tokenise with truncation=True."
        )


class DnaBertModel(_DnaBert, bert.BertModel):
    def __init__(self, config: DnaBertConfig, add_pooling_layer: bool = True) -> None:
        super().__init__(config, add_pooling_layer)
        self.embeddings.dropout = Dropout(config.hidden_dropout_prob)
        self.embeddings.register_forward_pre_hook(_refuse_too_many_tokens, with_kwargs=True)
        self.encoder.layer = nn.ModuleList(DnaBertLayer(config, at) for at in range(config.num_hidden_layers))
        self.encoder._is_hf_initialized = self._is_hf_initialized = False
        self.post_init()


class _WithHead(_DnaBert):
    bert: DnaBertModel

    def __init__(self, config: DnaBertConfig) -> None:
        super().__init__(config)  # type: ignore[call-arg]
        self.bert = DnaBertModel(config, add_pooling_layer=self.bert.pooler is not None)
        self.post_init()  # type: ignore[attr-defined]


@dataclasses.dataclass
class DnaBertPreTrainingOutput(ModelOutput):
    """BERT's output, with the two parts of the loss, "proximal" and "distal", under `losses`."""

    loss: Tensor | None = None
    prediction_logits: Tensor | None = None
    seq_relationship_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None
    losses: dict[str, Tensor] | None = None


class DnaBertForPreTraining(_WithHead, bert.BertForPreTraining):
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        labels: Tensor | None = None,
        next_sentence_label: Tensor | None = None,
        scored_tokens: Tensor | None = None,
        **kwargs: Any,
    ) -> Any:
        """labels: [batch, tokens], -100 where nothing is asked. next_sentence_label: [batch], 0 if next.

        scored_tokens: [n] places among the batch's tokens, row after row. Only they go through the head, and
            `labels` and `prediction_logits` are then [n] and [n, vocabulary].
        """
        as_dict = kwargs.pop("return_dict", None)
        encoded = self.bert(input_ids, attention_mask, token_type_ids, return_dict=True, **kwargs)
        states = encoded.last_hidden_state
        if scored_tokens is not None:
            states = states.flatten(0, 1).index_select(0, scored_tokens)
        tokens, relation = self.cls(states, encoded.pooler_output)
        losses = {}
        if labels is not None:
            total = functional.cross_entropy(tokens.flatten(0, -2).float(), labels.flatten(), reduction="sum")
            losses["proximal"] = total / (labels >= 0).sum().clamp_min(1)
        if next_sentence_label is not None:
            losses["distal"] = functional.cross_entropy(relation.float(), next_sentence_label.flatten())
        loss = torch.stack(list(losses.values())).sum() if losses else None
        output = DnaBertPreTrainingOutput(
            loss, tokens, relation, encoded.hidden_states, encoded.attentions, losses or None
        )
        return output.to_tuple() if as_dict is False else output


class DnaBertForMaskedLM(_WithHead, bert.BertForMaskedLM):
    pass


class _Classifier(_WithHead):
    def __init__(self, config: DnaBertConfig) -> None:
        super().__init__(config)
        if config.architectures and type(self).__name__ not in config.architectures:
            self.config.accuracy = ""  # It was measured with another head.


class DnaBertForSequenceClassification(_Classifier, bert.BertForSequenceClassification):
    pass


class DnaBertForTokenClassification(_Classifier, bert.BertForTokenClassification):
    """A base takes the label of the k-mer that `centre_kmers` names."""
