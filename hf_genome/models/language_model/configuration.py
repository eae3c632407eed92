"""The configurations of the stored language models."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from hf_genome.dna import BASES
from hf_genome.models.packaged import PackagedSettings

HIGHEST_ORDER = 18
COUNT_TYPES = "uint8", "int16", "int32", "int64"
LAPLACE_WEIGHT = 4.0  # One observation of each base.


class LanguageModelConfig(PackagedSettings, PreTrainedConfig):
    """alpha, bonus, beta: a base multiplies its prefix's score by (bonus * P) ** alpha, and a prefix also
        scores its length ** beta. `hf-genome lm tune` sets them.
    origin, accuracy: what the model was made from, and how it scored.
    checksum: of the stored numbers. Saving sets it, and loading compares it.
    """

    def __init__(
        self,
        alphabet: str = BASES,
        alpha: float = 0.2,
        bonus: float = 4.0,
        beta: float = 0.0,
        origin: str = "",
        accuracy: str = "",
        checksum: str = "",
        **kwargs: Any,
    ) -> None:
        if alphabet != BASES:
            raise ValueError(f"its alphabet is {alphabet!r}, but basecalls are of {BASES!r}")
        if not (0 <= alpha < math.inf and 0 < bonus < math.inf and 0 <= beta < math.inf):
            raise ValueError(f"its alpha, bonus and beta are {alpha}, {bonus} and {beta}")
        self.alphabet, self.alpha, self.bonus, self.beta = alphabet, alpha, bonus, beta
        self.origin, self.accuracy, self.checksum = origin, accuracy, checksum
        super().__init__(**kwargs)


class NgramConfig(LanguageModelConfig):
    """orders: each is smoothed towards the one below, and the lowest towards chance, as by `prior_weight`
        observations. One order with a weight of 4 is Laplace smoothing.
    rows, count_type: the number of contexts that are stored, and the type of their counts.
    """

    model_type = "dna-ngram"
    auto_classes: ClassVar[dict[str, str]] = {"AutoConfig": "NgramConfig", "AutoModel": "NgramLanguageModel"}

    def __init__(
        self,
        orders: Sequence[int] = (12,),
        prior_weight: float = LAPLACE_WEIGHT,
        rows: int = 0,
        count_type: str = "int32",
        **kwargs: Any,
    ) -> None:
        if not orders or not all(isinstance(order, int) and 1 <= order <= HIGHEST_ORDER for order in orders):
            raise ValueError(f"each order must be from 1 to {HIGHEST_ORDER}, got {list(orders)}")
        if not 0 < prior_weight < math.inf:
            raise ValueError(f"the prior weight must be above 0, got {prior_weight}")
        if count_type not in COUNT_TYPES:
            raise ValueError(f"its counts are of the unknown type {count_type!r}")
        self.orders, self.prior_weight = sorted(set(orders)), prior_weight
        self.rows, self.count_type = rows, count_type
        super().__init__(**kwargs)


class GruConfig(LanguageModelConfig):
    model_type = "dna-gru"
    auto_classes: ClassVar[dict[str, str]] = {"AutoConfig": "GruConfig", "AutoModel": "GruLanguageModel"}

    def __init__(self, hidden_size: int = 128, num_hidden_layers: int = 1, **kwargs: Any) -> None:
        if hidden_size < 2 or num_hidden_layers < 1:
            raise ValueError("a GRU needs at least one layer of two units")
        self.hidden_size, self.num_hidden_layers = hidden_size, num_hidden_layers
        super().__init__(**kwargs)
