"""Nanopore basecalling and genomic models for the Hugging Face ecosystem.

Importing this package registers its Auto classes and pipelines as soon as transformers is imported.
"""

import importlib
from typing import TYPE_CHECKING, Any

import wrapt

from hf_genome.checkpoints import checkpoint

if TYPE_CHECKING:
    from hf_genome.analysis.metrics import metric
    from hf_genome.inference.sequence_scoring import SequenceScorer
    from hf_genome.io.signal_files import read_signals
    from hf_genome.models.dnabert.configuration import DnaBertConfig
    from hf_genome.models.dnabert.modeling import (
        DnaBertForMaskedLM,
        DnaBertForPreTraining,
        DnaBertForSequenceClassification,
        DnaBertForTokenClassification,
        DnaBertModel,
    )
    from hf_genome.models.language_model.configuration import GruConfig, NgramConfig
    from hf_genome.models.language_model.modeling import GruLanguageModel, NgramLanguageModel
    from hf_genome.models.quartznet.configuration import QuartzNetConfig
    from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
    from hf_genome.models.quartznet.modeling import QuartzNetForCTC, QuartzNetModel
    from hf_genome.models.rockfish.configuration import RockfishConfig
    from hf_genome.models.rockfish.features import RockfishFeatureExtractor
    from hf_genome.models.rockfish.modeling import RockfishModel

__version__ = "0.1.0"
__all__ = [
    "DnaBertConfig",
    "DnaBertForMaskedLM",
    "DnaBertForPreTraining",
    "DnaBertForSequenceClassification",
    "DnaBertForTokenClassification",
    "DnaBertModel",
    "GruConfig",
    "GruLanguageModel",
    "NgramConfig",
    "NgramLanguageModel",
    "QuartzNetConfig",
    "QuartzNetFeatureExtractor",
    "QuartzNetForCTC",
    "QuartzNetModel",
    "RockfishConfig",
    "RockfishFeatureExtractor",
    "RockfishModel",
    "SequenceScorer",
    "checkpoint",
    "metric",
    "read_signals",
]


def __getattr__(name: str) -> Any:
    # Imported on first use: torch and transformers take seconds, which `hf-genome --help` must not pay.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    unregistered = {
        "SequenceScorer": "hf_genome.inference.sequence_scoring",
        "metric": "hf_genome.analysis.metrics",
        "read_signals": "hf_genome.io.signal_files",
    }
    module = unregistered.get(name, "hf_genome.registration")
    return getattr(importlib.import_module(module), name)


wrapt.register_post_import_hook(lambda _: importlib.import_module("hf_genome.registration"), "transformers")
