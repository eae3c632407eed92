"""DNABERT's configuration."""

from typing import Any, ClassVar, Self

from transformers import BertConfig

from hf_genome.models.dnabert.kmers import KMER_SIZES, vocabulary_size
from hf_genome.models.packaged import PackagedSettings

PRESETS: dict[str, dict[str, Any]] = {
    "base": {},
    "small": {
        "kmer_size": 5,
        "hidden_size": 128,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "intermediate_size": 384,
        "convolution_size": 11,
        "initializer_range": 0.04,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
    },
}


class DnaBertConfig(PackagedSettings, BertConfig):
    """BERT's settings and a few more. The default is the published DNABERT-6.

    kmer_size: from 3 to 6. It fixes the vocabulary.
    convolution_size: above 0, each layer first adds a depthwise convolution over this many tokens. Attention
        takes hours of training to learn which tokens are neighbours. At 0 the model is exactly BERT.
    origin, accuracy: where the weights came from and how they scored. Fine-tuning adds
        `trained_bases`, the usual length of its sequences.
    """

    model_type = "dnabert"
    kmer_size: int
    auto_classes: ClassVar[dict[str, str]] = {
        "AutoConfig": "DnaBertConfig",
        "AutoModel": "DnaBertModel",
        "AutoModelForPreTraining": "DnaBertForPreTraining",
        "AutoModelForMaskedLM": "DnaBertForMaskedLM",
        "AutoModelForSequenceClassification": "DnaBertForSequenceClassification",
        "AutoModelForTokenClassification": "DnaBertForTokenClassification",
    }

    def __init__(
        self,
        kmer_size: int | None = None,
        convolution_size: int = 0,
        origin: str = "",
        accuracy: str = "",
        **kwargs: Any,
    ) -> None:
        sizes, given = {vocabulary_size(k): k for k in KMER_SIZES}, kwargs.get("vocab_size")
        if kmer_size is None:
            kmer_size = sizes.get(given, 0) if given else KMER_SIZES[-1]
        if kmer_size not in KMER_SIZES or given not in (None, vocabulary_size(kmer_size)):
            raise ValueError(
                f"kmer_size must be 3 to 6, and vocab_size 4 ** k + 5, got {kmer_size} and {given}"
            )
        if convolution_size and (convolution_size < 0 or convolution_size % 2 == 0):
            raise ValueError(f"convolution_size must be 0 or odd, got {convolution_size}")
        self.kmer_size, self.convolution_size = kmer_size, convolution_size
        self.origin, self.accuracy = origin, accuracy
        super().__init__(**{"use_cache": False} | kwargs | {"vocab_size": vocabulary_size(kmer_size)})

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        if name not in PRESETS:
            raise ValueError(f"the preset must be {' or '.join(PRESETS)}, got {name!r}")
        return cls(**PRESETS[name] | changes)

    @property
    def window_bases(self) -> int:
        """The longest sequence that the model takes at once."""
        return self.max_position_embeddings - 2 + self.kmer_size - 1
