"""Turns current in picoamperes into QuartzNet's input, and records which reads a checkpoint suits."""

import math
from typing import Any, ClassVar

import numpy as np
from transformers import BatchFeature, SequenceFeatureExtractor

from hf_genome.errors import InputError
from hf_genome.models.packaged import PackagedSettings
from hf_genome.signals.chemistry import check_run, parse_chemistry
from hf_genome.signals.normalise import NORMALISATIONS, Scaling, fit_scaling
from hf_genome.signals.read import RunInfo

SHORTEST_READ = 100  # Samples: about 11 bases.
LONGEST_READ = 100_000_000  # Samples: about 11 Mb, well over twice the longest read reported.


class UnusableSignalError(InputError):
    """A read cannot be called. The message is the reason under which a run counts it."""


class QuartzNetFeatureExtractor(PackagedSettings, SequenceFeatureExtractor):
    """`normalisation` is "med_mad" for the whole read, or "noisiest_section" to leave out stalls."""

    auto_classes: ClassVar[dict[str, str]] = {"AutoFeatureExtractor": "QuartzNetFeatureExtractor"}
    model_input_names = ["input_values", "attention_mask"]  # noqa: RUF012

    def __init__(
        self,
        chemistry: str = "r9.4.1",
        sampling_rate: int = 4000,
        normalisation: str = "noisiest_section",
        **kwargs: Any,
    ) -> None:
        if normalisation not in NORMALISATIONS:
            raise ValueError(
                f"normalisation must be one of {', '.join(NORMALISATIONS)}, got {normalisation!r}"
            )
        super().__init__(sampling_rate=sampling_rate, **{"feature_size": 1, "padding_value": 0.0, **kwargs})
        self.chemistry = parse_chemistry(chemistry)
        self.normalisation = normalisation

    def check_run(self, run: RunInfo, source: object, chemistry: str | None = None) -> None:
        """Refuse a run that this checkpoint was not trained for. `chemistry` overrides the run's own."""
        check_run(run, source, chemistry, self.chemistry, self.sampling_rate)

    def scaling(self, signal: np.ndarray) -> Scaling:
        """How to normalise one read. Raises `UnusableSignalError` if it cannot be called."""
        if len(signal) == 0:
            raise UnusableSignalError("empty signal")
        if len(signal) < SHORTEST_READ:
            raise UnusableSignalError(f"under {SHORTEST_READ} samples")
        if len(signal) > LONGEST_READ:
            raise UnusableSignalError(f"over {LONGEST_READ:,} samples")
        scaling = fit_scaling(signal, self.normalisation)
        if not math.isfinite(scaling.scale):
            raise UnusableSignalError("signal not finite")
        if scaling.scale == 0:
            raise UnusableSignalError("flat signal")
        return scaling

    def __call__(
        self,
        signals: Any,
        sampling_rate: int | None = None,
        padding: bool | str = True,
        **pad_options: Any,
    ) -> BatchFeature:
        """Normalise one read or a list of reads, and pad them. Other options are those of `pad`."""
        if sampling_rate not in (None, self.sampling_rate):
            raise InputError(
                f"the signal is at {sampling_rate} Hz, but the model is for {self.sampling_rate} Hz"
            )
        is_batch = len(signals) > 0 and np.ndim(signals[0]) > 0
        reads = [np.ascontiguousarray(signal, np.float32) for signal in (signals if is_batch else [signals])]
        features = BatchFeature({"input_values": [self.scaling(read).apply(read) for read in reads]})
        return self.pad(features, padding=padding, **pad_options)
