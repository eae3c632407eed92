"""Turns current in picoamperes into QuartzNet's input."""

from typing import Any, ClassVar

import numpy as np
from transformers import BatchFeature

from hf_genome.models.signal_extractor import SignalFeatureExtractor


class QuartzNetFeatureExtractor(SignalFeatureExtractor):
    auto_classes: ClassVar[dict[str, str]] = {"AutoFeatureExtractor": "QuartzNetFeatureExtractor"}
    model_input_names = ["input_values", "attention_mask"]  # noqa: RUF012

    def __init__(
        self,
        chemistry: str = "r9.4.1",
        sampling_rate: int = 4000,
        normalisation: str = "noisiest_section",
        **kwargs: Any,
    ) -> None:
        super().__init__(chemistry, sampling_rate, normalisation, **kwargs)

    def __call__(
        self,
        signals: Any,
        sampling_rate: int | None = None,
        padding: bool | str = True,
        **pad_options: Any,
    ) -> BatchFeature:
        """Normalise one read or a list of reads, and pad them. Other options are those of `pad`."""
        self.check_sampling_rate(sampling_rate)
        is_batch = len(signals) > 0 and np.ndim(signals[0]) > 0
        reads = [np.ascontiguousarray(signal, np.float32) for signal in (signals if is_batch else [signals])]
        features = BatchFeature({"input_values": [self.scaling(read).apply(read) for read in reads]})
        return self.pad(features, padding=padding, **pad_options)

    def pad(self, processed_features: Any, *args: Any, **options: Any) -> BatchFeature:
        """Also pads the labels of a list of examples, so that Trainer's default collator works."""
        if isinstance(processed_features, list) and processed_features and "labels" in processed_features[0]:
            labels = [np.asarray(example["labels"], np.int64) for example in processed_features]
            longest = max(map(len, labels))
            processed_features = [
                {**example, "labels": np.pad(own, (0, longest - len(own)), constant_values=-100)}
                for example, own in zip(processed_features, labels, strict=True)
            ]
        return super().pad(processed_features, *args, **options)
