"""Signal files, weights and posteriors to time things on. The tests write their files with this too."""

import argparse
import datetime
import itertools
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from hf_genome import QuartzNetConfig, QuartzNetFeatureExtractor, QuartzNetForCTC, read_signals
from hf_genome.data.profile import Profile
from hf_genome.data.simulator import Simulator
from hf_genome.dna import decode
from hf_genome.signals.read import ReadInfo, RunInfo

GENOME_BASES = 500_000

# Channels, repeats and kernel width of Bonito v2's residual blocks.
_V2_RESIDUAL_BLOCKS = (424, 2, 115), (464, 7, 5), (456, 4, 123), (440, 9, 9), (280, 6, 31)


def random_v2_model() -> QuartzNetForCTC:
    """Bonito v2's shape with random weights."""
    blocks = [
        {"channels": 344, "kernel_size": 9, "stride": 3},
        *(
            {
                "channels": channels,
                "repeats": repeats,
                "kernel_size": width,
                "separable": True,
                "residual": True,
            }
            for channels, repeats, width in _V2_RESIDUAL_BLOCKS
        ),
        {"channels": 384, "kernel_size": 67, "separable": True},
        {"channels": 48, "kernel_size": 15},
    ]
    return random_model(QuartzNetConfig(blocks, hidden_act="swish"))


def random_model(config: QuartzNetConfig) -> QuartzNetForCTC:
    """Its batch norms are fitted to simulated signal and its head is sharp, so that it calls varied bases."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = QuartzNetForCTC(config).train()
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm1d):
                module.momentum = 1.0
                module.weight.uniform_(0.5, 1.0)
                module.bias.normal_(0.5, 0.2)
        inputs = QuartzNetFeatureExtractor()(simulated_signal(3000), return_tensors="pt")
        hidden = model.quartznet(**inputs).last_hidden_state[0]
        model.head.weight *= 3 / model.head(hidden).std(0)[:, None]
        model.head.bias -= model.head(hidden).mean(0) - torch.tensor([3.0, 0, 0, 0, 0])
    return model.eval()


def simulated_signal(samples: int, seed: int = 0) -> np.ndarray:
    """Noisy steps in picoamperes, about nine samples long. They spell no real sequence."""
    random = np.random.default_rng(seed)
    steps = np.cumsum(random.random(samples) < 1 / 9)
    return (random.normal(90, 13, samples + 1)[steps] + random.normal(0, 2, samples)).astype(np.float32)


def simulated_probabilities(frames: int, seed: int = 0) -> np.ndarray:
    """[frames, 5], with a base in every third frame or so and a few plausible rivals."""
    random = np.random.default_rng(seed)
    scores = random.normal(0, 2.5, (frames, 5)).astype(np.float32)
    scores[:, 0] += 5
    scores[np.arange(frames), random.integers(1, 5, frames) * (random.random(frames) < 0.35)] += 8
    return torch.from_numpy(scores).softmax(1).numpy()


def write_pod5(path: Path, signals: Iterable[np.ndarray], first_id: int = 0, **run_fields: object) -> Path:
    """Write signals in picoamperes as an R9.4.1 run. Read ids count up from `first_id`."""
    from hf_genome.io.signal_files.pod5_writer import pod5_writer

    run = RunInfo("run", 4000, "FLO-MIN106", start_time=datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC))
    with pod5_writer(path, run, **run_fields) as write:
        for number, signal in enumerate(signals, first_id):
            place = {"channel": number % 512 + 1, "mux": 1, "start_sample": 4000 * number}
            write(ReadInfo(str(uuid.UUID(int=number)), read_number=number, **place), signal)
    return path


def _genome() -> np.ndarray:
    return np.random.default_rng(0).integers(0, 4, GENOME_BASES, np.uint8)


def write_genome(path: Path) -> Path:
    """The random genome of the reads that `source_signals` simulates."""
    path.write_text(f">random\n{decode(_genome())}\n")
    return path


def source_signals(reads: Path | None, count: int | None = None) -> list[np.ndarray]:
    """The signals under `reads`, or else R9.4.1 reads from the package's simulator.

    Their lengths are like those of a ligation run, but for a short first one.
    """
    if reads is not None:
        return [read.signal for read in read_signals(reads, max_reads=count or 500)]
    random, profile, genome, signals = np.random.default_rng(0), Profile.load(), _genome(), []
    simulator = Simulator(profile, profile.levels)
    for number in range(count or 60):
        length = int(random.lognormal(np.log(5500), 1)) if number else 2000
        codes = genome[random.integers(GENOME_BASES - length) :][:length]
        signals.append(simulator.read(random, codes, np.zeros(length, bool)).signal)
    return signals


def repeated(signals: list[np.ndarray], samples: int, amplicons: bool = False) -> Iterator[np.ndarray]:
    """Go round `signals` until `samples` are reached. Amplicons are 3,000 to 6,000 samples cut from them."""
    random = np.random.default_rng(0)
    for signal in itertools.cycle(signals):
        if samples <= 0:
            return
        if amplicons:
            length = random.integers(3000, 6000)
            signal = signal[random.integers(max(len(signal) - length, 1)) :][:length]
        samples -= len(signal)
        yield signal


def model_and_reads_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="a basecaller's checkpoint")
    parser.add_argument("--reads", type=Path, help="R9.4.1 signal files (default: simulated reads)")
    parser.add_argument("--reference", type=Path, help="the reads' genome, to report identity as well")
    return parser


def model_and_reads_arguments(description: str) -> argparse.Namespace:
    return model_and_reads_parser(description).parse_args()
