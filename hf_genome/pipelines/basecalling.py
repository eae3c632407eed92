"""`pipeline("basecalling")`."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from transformers import Pipeline

from hf_genome.errors import InputError
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.tally import Tally
from hf_genome.io.signal_files import read_signals
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import ReadInfo, SignalRead

if TYPE_CHECKING:
    from hf_genome.inference.basecalling import Basecaller

logger = logging.getLogger(__name__)


class BasecallingPipeline(Pipeline):
    """Raw signal to `{"read_id", "sequence", "quality", "moves"}`, one result for each read and in order.

    One read gives one result, and a list gives a list. A path, or an iterator such as `read_signals`, gives
    an iterator. A read is a `SignalRead`, an array of picoamperes, or a mapping with "signal" and "read_id".
    A read that cannot be called has an empty sequence and the reason under "skipped".

    Options, for `pipeline()` or for a call: `beam_size`, `precision`, `threads` and `batch_size`.
    """

    _load_feature_extractor = True
    _load_tokenizer = _load_processor = _load_image_processor = _load_video_processor = False

    def __init__(self, *args: Any, dtype: torch.dtype | str = "auto", **kwargs: Any) -> None:
        if isinstance(dtype, torch.dtype):
            kwargs.setdefault("precision", str(dtype).removeprefix("torch."))
        super().__init__(*args, **kwargs)
        self._engine: tuple[tuple, Basecaller] | None = None

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        if unknown := options.keys() - {"beam_size", "precision", "threads", "batch_size"}:
            raise TypeError(f"unknown basecalling options: {', '.join(sorted(unknown))}")
        return {}, options, {}

    def __call__(self, inputs: Any, **options: Any) -> Any:
        # The stock loop would pad reads to one length and run its steps in turn; the engine does neither.
        options = {
            "batch_size": self._batch_size,
            **self._forward_params,
            **self._sanitize_parameters(**options)[1],
        }
        if isinstance(inputs, str | os.PathLike):
            inputs = read_signals(inputs)
        if _is_one_read(inputs):
            return list(self._stream([inputs], options))[0]  # noqa: RUF015 (the stream must run to its end)
        results = self._stream(inputs, options)
        return list(results) if isinstance(inputs, list | tuple | np.ndarray | torch.Tensor) else results

    def _stream(self, inputs: Iterable, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        tally = Tally()
        reads = (self.preprocess(item, number=number) for number, item in enumerate(inputs))
        for call in self._forward(reads, **options):
            tally.add(call)
            yield self.postprocess(call)
        if tally.skipped:
            logger.warning(tally.describe_reads())

    def preprocess(self, item: Any, number: int = 0) -> SignalRead:
        if isinstance(item, SignalRead):
            return item
        fields = item if isinstance(item, Mapping) else {"signal": item}
        values = fields["signal"]
        if isinstance(values, str | os.PathLike):
            raise InputError("a list must hold signals. For several files, pass `read_signals(paths)`.")
        signal = np.asarray(
            values.float().numpy(force=True) if torch.is_tensor(values) else values, np.float32
        )
        if signal.ndim != 1:
            raise InputError(f"a read's signal must have one dimension, got shape {list(signal.shape)}.")
        return SignalRead(info=ReadInfo(str(fields.get("read_id", number))), signal=signal)

    def _forward(
        self,
        reads: Iterable[SignalRead],
        precision: str = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
        **decoding: Any,
    ) -> Iterator[Basecall]:
        from hf_genome.inference.basecalling import Basecaller  # Keeps Numba out of `import transformers`.

        runtime = Runtime.choose(self.device, precision, threads)
        # The engine holds a copy of the weights, so it is rebuilt if they have been changed or replaced.
        weights = [(tensor.data_ptr(), tensor._version) for tensor in self.model.state_dict().values()]
        key = runtime, batch_size, weights
        if self._engine is None or self._engine[0] != key:
            self._engine = key, Basecaller(self.model, self.feature_extractor, runtime, batch_size)
        return self._engine[1](reads, **decoding)

    def postprocess(self, call: Basecall) -> dict[str, Any]:
        result = {
            "read_id": call.info.read_id,
            "sequence": call.sequence,
            "quality": call.quality_string,
            "moves": call.moves,
        }
        return result | {"skipped": call.skipped} if call.skipped else result


def _is_one_read(inputs: Any) -> bool:
    if isinstance(inputs, np.ndarray | torch.Tensor):
        return inputs.ndim < 2
    if isinstance(inputs, list | tuple):
        return len(inputs) > 0 and isinstance(inputs[0], int | float | np.number)
    return isinstance(inputs, SignalRead | Mapping)
