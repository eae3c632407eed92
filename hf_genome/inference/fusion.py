"""Shallow fusion: decoding with a language model."""

import abc
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, PreTrainedConfig

from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import load_model, naming_load_errors, refuse_damaged_weights
from hf_genome.inference.decoding import Posteriors, fill_calls
from hf_genome.inference.fusion_options import HEADER_MARK, LIMITS, FusionOptions, check_model_name
from hf_genome.inference.runtime import Lanes, Runtime
from hf_genome.inference.stages import Stages
from hf_genome.kernels import beam_search
from hf_genome.kernels.beam_search.cpu import Search
from hf_genome.kernels.language import Predictor, Scoring, factor_table, predict_along
from hf_genome.models.language_model.configuration import GruConfig, NgramConfig
from hf_genome.models.language_model.modeling import LanguageModel
from hf_genome.signals.basecall import Basecall

HIGHEST_GPU_ORDER = 12  # Its table of factors takes 67 MB.
QUALITY_WEIGHT = 0.65  # Fitted so that mean quality predicts identity on real E. coli and human reads.


class Fusion(abc.ABC):
    """A language model, with the search that uses it."""

    holds_reads_back = False  # Whether the first call comes only after many reads.

    def __init__(self, name: str, origin: str, search: Search) -> None:
        self.name, self.origin, self.search = name, origin, search

    @abc.abstractmethod
    def decode(
        self, stages: Stages, batches: Iterable[Posteriors], runtime: Runtime
    ) -> Iterator[list[Basecall]]:
        """Each batch's calls, in order."""

    def check_genome_size(self, path: Path, bases: int) -> None:  # noqa: B027
        """Raises if the model cannot serve a genome of so many bases."""

    def settings(self) -> dict[str, Any]:
        scoring = self.search.scoring
        return {"name": self.name, "origin": self.origin} | {
            name: getattr(scoring, name) for name in ("alpha", "bonus", "beta")
        }

    def describe(self) -> str:
        scoring = self.search.scoring
        length = f", length^{scoring.beta:.3g}" if scoring.beta else ""
        return (
            f"{HEADER_MARK} {self.name}: {self.origin}; alpha {scoring.alpha:.3g}, bonus {scoring.bonus:.3g}"
            f"{length}, beam {self.search.width}. It can pull rare alleles towards the majority."
        )


class StoredFusion(Fusion):
    def __init__(self, model: LanguageModel, options: FusionOptions) -> None:
        config = model.config
        self.predictor = model.predictor()
        scoring = options.scoring(Scoring(config.alpha, config.bonus, config.beta))
        width = options.beam_size or beam_search.DEFAULT_BEAM_SIZE
        name = Path(config.name_or_path or config.model_type).resolve().name
        origin = f"{config.origin.rstrip('.') or 'origin not recorded'} ({config.checksum})"
        super().__init__(name, origin, stored_search(width, scoring))
        self._order = max(config.orders) if isinstance(config, NgramConfig) else None
        self._is_off = not (scoring.alpha or scoring.beta)

    def decode(
        self, stages: Stages, batches: Iterable[Posteriors], runtime: Runtime
    ) -> Iterator[list[Basecall]]:
        factors = self._gpu_factors.to(runtime.device) if runtime.is_cuda and self._suits_gpu else None
        return stages.map(functools.partial(self._decode, Lanes(runtime), factors), batches, runtime.threads)

    @property
    def _suits_gpu(self) -> bool:
        """Otherwise the model is searched on the CPU."""
        is_small = self._order is not None and self._order <= HIGHEST_GPU_ORDER
        is_narrow = self.search.width <= beam_search.WIDEST_GPU_BEAM
        return is_small and is_narrow and not (self._is_off or self.search.scoring.beta)

    @functools.cached_property
    def _gpu_factors(self) -> torch.Tensor:
        """Kept, as a pipeline may be called for one read at a time."""
        assert self._order is not None
        return torch.from_numpy(factor_table(self.predictor, self.search.scoring, self._order - 1))

    def _decode(self, lanes: Lanes, factors: torch.Tensor | None, batch: Posteriors) -> list[Basecall]:
        search = self.search
        with lanes.enter():
            if factors is None and not self._is_off:
                path = beam_search.fused_search(batch.probabilities, batch.frames, search, self.predictor)
            else:
                path = beam_search.beam_search(
                    batch.probabilities, batch.frames, search.width, search.cut, factors
                )
        return fill_calls(batch, path, quality_gains(path, batch.frames, self.predictor, search.scoring))


def stored_search(width: int, scoring: Scoring) -> Search:
    """With no weight on the model, this is the plain search."""
    return Search(width, beam_search.DEFAULT_CUT, scoring, recombines=scoring.alpha > 0)


def quality_gains(
    path: beam_search.Path, frames: np.ndarray, predictor: Predictor, scoring: Scoring
) -> np.ndarray:
    """Phred points for each base, from how much less likely than chance the model makes the other three."""
    gains = [np.empty(0, np.float32)]
    for start, stop in frames.tolist():
        labels = path.emitted[start:stop]
        codes = labels[labels > 0] - 1
        factors = predict_along(predictor, scoring, codes)
        own = factors[np.arange(len(codes)), codes]
        doubt = (1 - own / factors.sum(1)) * np.float32(4 / 3)
        gains.append(-10 * QUALITY_WEIGHT * np.log10(doubt.clip(1e-4)))
    return np.concatenate(gains)


def load_language_model(name: str) -> LanguageModel:
    check_model_name(name)
    with naming_load_errors(name):
        found = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
        if found not in (NgramConfig.model_type, GruConfig.model_type):
            raise ValueError(
                f"it is a {found} model, not an n-gram or GRU of DNA"
                if found
                else "config.json is missing or has no type"
            )
    model = load_model(name, AutoModel)
    refuse_damaged_weights(model)
    for setting in "alpha", "bonus", "beta":  # Beyond these, the search's scores overflow or vanish.
        value, (lowest, highest) = getattr(model.config, setting), LIMITS[setting]
        if not lowest <= value <= highest:
            raise InputError(
                f"{name}: config.json's {setting} must be from {lowest} to {highest}, got {value}."
            )
    return model
