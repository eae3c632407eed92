"""`pipeline("basecalling")`."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from hf_genome.inference.fusion_options import FusionOptions
from hf_genome.inference.tally import Tally
from hf_genome.io.signal_files import read_signals
from hf_genome.pipelines.streaming import StreamingPipeline
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.chemistry import with_chemistry
from hf_genome.signals.read import ReadInfo, SignalRead

if TYPE_CHECKING:
    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.fusion import Fusion

logger = logging.getLogger(__name__)

_LM_OPTIONS = "lm", "lm_alpha", "lm_bonus", "lm_beta", "lm_memory"


class BasecallingPipeline(StreamingPipeline):
    """Raw signal to `{"read_id", "sequence", "quality", "moves"}`, one result for each read and in order.

    One read gives one result, and a list gives a list. A path, or an iterator such as `read_signals`, gives
    an iterator. A read is a `SignalRead`, an array of picoamperes, or a mapping with "signal" and "read_id".
    A read that cannot be called has an empty sequence and the reason under "skipped".

    The options are `beam_size`, `chemistry`, `precision`, `threads` and `batch_size`, and for a language
    model `lm`, `lm_alpha`, `lm_bonus`, `lm_beta` and `lm_memory`. `lm="run"` counts the reads of one call.
    """

    own_options: ClassVar[set[str]] = {"beam_size", "chemistry", *_LM_OPTIONS}
    _fusion: "tuple[tuple, Fusion | None] | None" = None

    def __call__(self, inputs: Any, **options: Any) -> Any:
        from hf_genome.inference.basecalling import Basecaller  # Keeps Numba out of `import transformers`.

        basecaller, own = self._engine(Basecaller, options)
        wanted = FusionOptions(
            **{name.removeprefix("lm_"): own.pop(name, None) for name in _LM_OPTIONS},
            beam_size=own.get("beam_size"),
        )
        key = wanted, wanted.file_versions()
        if self._fusion is None or self._fusion[0] != key:
            self._fusion = key, wanted.load()
        own["fusion"] = self._fusion[1]
        if isinstance(inputs, str | os.PathLike):
            inputs = read_signals(inputs)
        if _is_one_read(inputs):
            [result] = self._forward(basecaller, [inputs], own)
            return result
        results = self._forward(basecaller, inputs, own)
        return list(results) if isinstance(inputs, list | tuple | np.ndarray | torch.Tensor) else results

    def preprocess(self, item: Any, number: int = 0) -> SignalRead:
        if isinstance(item, SignalRead):
            return item
        fields = item if isinstance(item, Mapping) else {"signal": item}
        return SignalRead(info=ReadInfo(str(fields.get("read_id", number))), signal=self._signal(fields))

    def _forward(
        self, basecaller: "Basecaller", inputs: Iterable, own: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        tally = Tally()
        reads = (self.preprocess(item, number) for number, item in enumerate(inputs))
        chemistry = own.pop("chemistry", None) or None
        for call in basecaller(with_chemistry(reads, chemistry), **own):
            tally.add(call)
            yield self.postprocess(call)
        if tally.skipped:
            logger.warning(tally.describe_reads())

    def postprocess(self, call: Basecall) -> dict[str, Any]:
        result = {
            "read_id": call.info.read_id,
            "sequence": call.sequence,
            "quality": call.quality_string,
            "moves": call.moves,
        }
        return result | {"skipped": call.skipped} if call.skipped else result


def _is_one_read(inputs: Any) -> bool:
    if hasattr(inputs, "ndim"):
        return inputs.ndim < 2 and str(inputs.dtype) != "object"
    if isinstance(inputs, list | tuple):
        return len(inputs) > 0 and isinstance(inputs[0], int | float | np.number)
    return isinstance(inputs, SignalRead | Mapping)
