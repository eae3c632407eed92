"""The model that fine-tuning starts from, and what turns it into a plain checkpoint afterwards."""

from collections.abc import Callable

import torch
from transformers import PreTrainedModel, set_seed

from hf_genome.checkpoints import resolve_model
from hf_genome.data.tasks import PER_BASE, REGRESSION, Task
from hf_genome.inference.checkpoints import load_as_saved, load_config
from hf_genome.models.attention import CPU_TRAINING_IMPLEMENTATION
from hf_genome.models.dnabert.configuration import DnaBertConfig
from hf_genome.models.dnabert.modeling import (
    DnaBertForSequenceClassification,
    DnaBertForTokenClassification,
)
from hf_genome.training.finetuning_arguments import FinetuningArguments
from hf_genome.training.growth import copy_weights
from hf_genome.training.starting_point import FROM_SCRATCH, build_settings, credit, naming_flag

HEAD = "bert.pooler.", "classifier."
LORA_LAYERS = r"bert\.encoder\..*\.(query|key|value|dense)"


def starting_config(arguments: FinetuningArguments) -> DnaBertConfig:
    """It still has the checkpoint's own labels."""
    inherited = load_config(arguments.model_name_or_path, DnaBertConfig).to_diff_dict()
    inherited |= {"hidden_dropout_prob": arguments.dropout, "attention_probs_dropout_prob": 0.0}
    inherited |= {"origin": FROM_SCRATCH if arguments.from_scratch else "", "accuracy": ""}
    return build_settings(DnaBertConfig, inherited, arguments.settings("config"), "--config")


def task_model(arguments: FinetuningArguments, config: DnaBertConfig, task: Task) -> PreTrainedModel:
    """A classifier of the same labels is kept. Any other head is new."""
    model_class = DnaBertForTokenClassification if task.kind == PER_BASE else DnaBertForSequenceClassification
    labels = dict(enumerate(task.names))
    had = config.architectures, config.id2label, config.problem_type
    keeps_head = had == ([model_class.__name__], labels, task.problem_type) and task.kind != REGRESSION
    config.id2label, config.label2id = labels, {name: number for number, name in labels.items()}
    config.problem_type = task.problem_type
    set_seed(arguments.seed)
    with naming_flag("--config"):
        model = model_class(config)
    if not arguments.from_scratch:
        parent = load_as_saved(resolve_model(arguments.model_name_or_path))
        trunk = parent.base_model
        if arguments.new_pooler or None in (
            trunk.pooler,
            model.bert.pooler,
        ):  # The published models have none.
            trunk.pooler = model.bert.pooler
        copy_weights(trunk, model.bert)
        if keeps_head:
            model.classifier = parent.classifier.float()
        credit(model, "fine-tuned from", parent)
    if arguments.use_cpu:
        model.set_attn_implementation(CPU_TRAINING_IMPLEMENTATION)
    return model


def add_lora(model: PreTrainedModel, arguments: FinetuningArguments) -> Callable[[], object]:
    """Changes `model` in place, so that checkpoints stay whole. Returns what merges the adapters again."""
    from peft import LoraConfig, LoraModel  # It takes seconds, which most runs need not wait for.

    alpha = arguments.lora_alpha or 2 * arguments.lora_rank
    settings = LoraConfig(r=arguments.lora_rank, lora_alpha=alpha, target_modules=LORA_LAYERS)
    tuner = LoraModel(model, settings, "default")
    for name, weight in model.named_parameters():
        weight.requires_grad |= name.startswith(HEAD)
    return tuner.merge_and_unload


def narrow_last_layer(model: PreTrainedModel) -> Callable[[], None]:
    """Only [CLS] goes on from the last attention, if no other token is read. Returns what undoes that."""
    if isinstance(model, DnaBertForTokenClassification) or model.config.chunk_size_feed_forward:
        return lambda: None
    after_attention = model.bert.encoder.layer[-1].attention.output
    return after_attention.register_forward_pre_hook(lambda _, inputs: tuple(x[:, :1] for x in inputs)).remove


@torch.no_grad()
def restore_units(model: PreTrainedModel, task: Task) -> None:
    """A regression learns standardised targets. Afterwards, its head gives the user's own."""
    weight, bias = model.classifier.weight, model.classifier.bias
    scale, mean = bias.new_tensor(task.scale), bias.new_tensor(task.mean)
    weight.mul_(scale.reshape(-1, 1))
    bias.mul_(scale).add_(mean)
