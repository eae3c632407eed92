"""Trains a Rockfish methylation caller on prepared windows, on simulated reads, or on both.

    accelerate launch recipes/train_rockfish.py --train_file windows/ --output_dir my-caller
    accelerate launch recipes/train_rockfish.py recipes/configs/rockfish-r9-base.yaml

Each auxiliary loss has a weight in --config, and 0 switches it off. See docs/training.md.
"""

import dataclasses

from hf_genome import RockfishFeatureExtractor
from hf_genome.training.arguments import DataArguments, SignalArguments
from hf_genome.training.launch import option, run_recipe
from hf_genome.training.rockfish import SiteArguments, halfway_levels, site_trainer
from hf_genome.training.signal_trainer import SignalTrainer
from hf_genome.training.sources import Sources
from hf_genome.training.starting_point import starting_extractor


@dataclasses.dataclass
class RockfishArguments(SiteArguments):
    level_residuals: bool = option("Show the model the signal less the simulator's levels.", False)


ARGUMENTS = SignalArguments, DataArguments, RockfishArguments


def build(arguments: SignalArguments, data: DataArguments, own: RockfishArguments) -> SignalTrainer:
    sources = Sources(data, "windows")
    settings = sources.extractor_settings()
    extractor = starting_extractor(arguments, "rockfish", RockfishFeatureExtractor, settings)
    if own.level_residuals and extractor.kmer_levels is None:
        extractor.kmer_levels = halfway_levels(sources.simulator, extractor).as_text()
    return site_trainer(arguments, sources, own, extractor)


def main(arguments: SignalArguments, data: DataArguments, own: RockfishArguments) -> None:
    build(arguments, data, own).run()


if __name__ == "__main__":
    run_recipe(main, *ARGUMENTS)
