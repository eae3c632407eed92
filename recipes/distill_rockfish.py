"""Trains a Rockfish on another's probabilities, as the paper made its small model.

    accelerate launch recipes/distill_rockfish.py --teacher M --train_file windows/ --output_dir student

The student sees the teacher's windows. Either may be the larger. See docs/training.md.
"""

import dataclasses
from typing import Any

import torch

from hf_genome import RockfishFeatureExtractor, RockfishModel
from hf_genome.inference.checkpoints import load_extractor, load_model
from hf_genome.training.arguments import DataArguments, SignalArguments
from hf_genome.training.launch import check_shares, option, run_recipe
from hf_genome.training.rockfish import SiteArguments, SiteTrainer, site_trainer
from hf_genome.training.signal_trainer import SignalTrainer
from hf_genome.training.sources import Sources, check_settings
from hf_genome.training.starting_point import credit, starting_extractor


@dataclasses.dataclass
class DistillationArguments(SiteArguments):
    teacher: str = option("A shipped checkpoint, folder or Hub id.", "rockfish-small")
    teacher_weight: float = option("Its share of each label. The rest is the data's own label.", 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_shares(self, "teacher_weight")


ARGUMENTS = SignalArguments, DataArguments, DistillationArguments


class DistillationTrainer(SiteTrainer):
    def __init__(self, *args: Any, teacher: RockfishModel, teacher_weight: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.teacher, self.teacher_weight = teacher.to(self.args.device).eval(), teacher_weight
        credit(self.model, "distilled from", teacher)

    def compute_loss(self, model: torch.nn.Module, inputs: dict, *args: Any, **kwargs: Any) -> Any:
        if model.training:
            with torch.no_grad(), self.accelerator.autocast():
                probabilities = self.teacher(**inputs).logits.sigmoid()
            inputs = inputs | {"labels": inputs["labels"].lerp(probabilities, self.teacher_weight)}
        return super().compute_loss(model, inputs, *args, **kwargs)


def build(arguments: SignalArguments, data: DataArguments, own: DistillationArguments) -> SignalTrainer:
    settings = load_extractor(own.teacher, "rockfish", RockfishFeatureExtractor).to_dict()
    extractor = starting_extractor(arguments, "rockfish", RockfishFeatureExtractor, settings)
    check_settings(own.teacher, settings, extractor)
    teaching = {"teacher": load_model(own.teacher, RockfishModel), "teacher_weight": own.teacher_weight}
    return site_trainer(arguments, Sources(data, "windows"), own, extractor, DistillationTrainer, **teaching)


def main(arguments: SignalArguments, data: DataArguments, own: DistillationArguments) -> None:
    build(arguments, data, own).run()


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
