"""QuartzNet's configuration."""

import dataclasses
import math
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from hf_genome.dna import CTC_LABELS
from hf_genome.kernels.separable_conv import ACTIVATIONS
from hf_genome.models.packaged import PackagedSettings


@dataclasses.dataclass(frozen=True)
class BlockSpec:
    """`repeats` convolutions with batch norm. Only the first changes the channel count or has the stride."""

    channels: int
    kernel_size: int
    repeats: int = 1
    stride: int = 1
    dilation: int = 1
    separable: bool = False
    residual: bool = False
    dropout: float = 0.0

    def __post_init__(self) -> None:
        for name in "channels", "kernel_size", "repeats", "stride", "dilation":
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"a block's {name} must be a whole number above 0, got {value!r}")


QUARTZNET_5X5 = (
    BlockSpec(256, 33, stride=3),
    BlockSpec(256, 33, repeats=5, separable=True, residual=True),
    BlockSpec(256, 39, repeats=5, separable=True, residual=True),
    BlockSpec(512, 51, repeats=5, separable=True, residual=True),
    BlockSpec(512, 63, repeats=5, separable=True, residual=True),
    BlockSpec(512, 75, repeats=5, separable=True, residual=True),
    BlockSpec(512, 87, separable=True),
    BlockSpec(1024, 1),
)


class QuartzNetConfig(PackagedSettings, PreTrainedConfig):
    """The default is the 5x5 network of the Palamut paper's Table III.

    blocks: dictionaries of `BlockSpec`'s fields.
    quality_scale, quality_bias: a base's Phred score is the decoder's, times the scale, plus the bias.
    origin, accuracy: where the weights came from and how they scored. `basecall` shows both.
    """

    model_type = "quartznet"
    auto_classes: ClassVar[dict[str, str]] = {
        "AutoConfig": "QuartzNetConfig",
        "AutoModel": "QuartzNetModel",
        "AutoModelForCTC": "QuartzNetForCTC",
    }
    vocab_size: ClassVar[int] = len(CTC_LABELS)

    def __init__(
        self,
        blocks: list[dict[str, Any]] | None = None,
        hidden_act: str = "relu",
        batch_norm_eps: float = 1e-3,
        quality_scale: float = 1.0,
        quality_bias: float = 0.0,
        origin: str = "",
        accuracy: str = "",
        **kwargs: Any,
    ) -> None:
        specs = QUARTZNET_5X5 if blocks is None else [BlockSpec(**block) for block in blocks]
        if not specs:
            raise ValueError("a QuartzNet needs at least one block")
        if hidden_act not in ACTIVATIONS:
            raise ValueError(f"the activation must be one of {', '.join(ACTIVATIONS)}, got {hidden_act!r}")
        self.blocks = [dataclasses.asdict(spec) for spec in specs]
        self.hidden_act = hidden_act
        self.batch_norm_eps = batch_norm_eps
        self.quality_scale = quality_scale
        self.quality_bias = quality_bias
        self.origin = origin
        self.accuracy = accuracy
        super().__init__(**kwargs)

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(**block) for block in self.blocks]

    @property
    def stride(self) -> int:
        """Samples for each output frame."""
        return math.prod(spec.stride for spec in self.block_specs)
