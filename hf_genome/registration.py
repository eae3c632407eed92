"""Registers the Auto classes and pipelines. A checkpoint's remote-code shim imports `__all__` from here."""

from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, AutoModelForCTC
from transformers.pipelines import PIPELINE_REGISTRY

from hf_genome.models.attention import register_attention
from hf_genome.models.quartznet.configuration import QuartzNetConfig
from hf_genome.models.quartznet.features import QuartzNetFeatureExtractor
from hf_genome.models.quartznet.modeling import QuartzNetForCTC, QuartzNetModel
from hf_genome.pipelines.basecalling import BasecallingPipeline

__all__ = ["QuartzNetConfig", "QuartzNetFeatureExtractor", "QuartzNetForCTC", "QuartzNetModel"]

AutoConfig.register(QuartzNetConfig.model_type, QuartzNetConfig)
AutoModel.register(QuartzNetConfig, QuartzNetModel)
AutoModelForCTC.register(QuartzNetConfig, QuartzNetForCTC)
AutoFeatureExtractor.register(QuartzNetConfig, QuartzNetFeatureExtractor)

register_attention()

PIPELINE_REGISTRY.register_pipeline("basecalling", BasecallingPipeline, pt_model=AutoModelForCTC)
# With this attribute, saving a pipeline would copy its source and make the checkpoint demand remote code.
del BasecallingPipeline._registered_impl
