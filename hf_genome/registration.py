"""Registers the Auto classes and pipelines. A checkpoint's remote-code shim imports `__all__` from here."""

import transformers
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, AutoModelForCTC
from transformers.pipelines import PIPELINE_REGISTRY

from hf_genome.checkpoints import (
    DEFAULT_BASECALLER,
    DEFAULT_METHYLATION_CALLER,
    DEFAULT_SEQUENCE_MODEL,
    FOLDER,
)
from hf_genome.models.attention import register_attention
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
from hf_genome.pipelines.basecalling import BasecallingPipeline
from hf_genome.pipelines.methylation import MethylationPipeline
from hf_genome.pipelines.streaming import noting_missing_weights
from hf_genome.pipelines.variant_effect import AutoModelAsSaved, VariantEffectPipeline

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
]

AutoConfig.register(QuartzNetConfig.model_type, QuartzNetConfig)
AutoModel.register(QuartzNetConfig, QuartzNetModel)
AutoModelForCTC.register(QuartzNetConfig, QuartzNetForCTC)
AutoFeatureExtractor.register(QuartzNetConfig, QuartzNetFeatureExtractor)

AutoConfig.register(RockfishConfig.model_type, RockfishConfig)
AutoModel.register(RockfishConfig, RockfishModel)
AutoFeatureExtractor.register(RockfishConfig, RockfishFeatureExtractor)

AutoConfig.register(DnaBertConfig.model_type, DnaBertConfig)
for _auto, _name in DnaBertConfig.auto_classes.items():
    if _auto != "AutoConfig":
        getattr(transformers, _auto).register(DnaBertConfig, globals()[_name])

for _class in GruLanguageModel, NgramLanguageModel:
    AutoConfig.register(_class.config_class.model_type, _class.config_class)
    AutoModel.register(_class.config_class, _class)

register_attention()

for _task, _pipeline, _model, _default in (
    ("basecalling", BasecallingPipeline, AutoModelForCTC, DEFAULT_BASECALLER),
    ("methylation-calling", MethylationPipeline, AutoModel, DEFAULT_METHYLATION_CALLER),
    ("variant-effect", VariantEffectPipeline, AutoModelAsSaved, DEFAULT_SEQUENCE_MODEL),
):
    PIPELINE_REGISTRY.register_pipeline(
        _task,
        _pipeline,
        pt_model=noting_missing_weights(_model),
        default={"model": (str(FOLDER / _default), None)},
    )
    # With this attribute, saving a pipeline would copy its source and make the checkpoint demand remote code.
    del _pipeline._registered_impl
