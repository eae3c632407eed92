"""Which part of a job one process does: by `--shard`, by a launcher's ranks, or by both."""

import bisect
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from hf_genome.errors import InputError
from hf_genome.inference.fusion_options import RUN_MODEL, FusionOptions
from hf_genome.io.signal_files.workers import usable_cores

if TYPE_CHECKING:
    from hf_genome.inference.runtime import Runtime

logger = logging.getLogger(__name__)


class Shard(NamedTuple):
    """Shards are consecutive stretches of the input, numbered from 1. So merging them is joining them."""

    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
        if not (match and 1 <= int(match[1]) <= int(match[2])):
            raise InputError(f"--shard must be I/N, with I from 1 to N, such as 1/8. Got {text!r}.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    @property
    def is_whole(self) -> bool:
        return self.total == 1

    def split(self, parts: int) -> list["Shard"]:
        """Together they hold exactly this shard's reads."""
        return [Shard((self.number - 1) * parts + part + 1, self.total * parts) for part in range(parts)]

    def stretch(self, ends: Sequence[int]) -> range:
        """The items whose middles lie in this shard's part of `ends`, the running total of their sizes."""

        def middle(index: int) -> int:
            return (ends[index] + (ends[index - 1] if index else 0)) // 2

        def edge(number: int) -> int:
            return bisect.bisect_left(range(len(ends)), ends[-1] * number // self.total, key=middle)

        return range(edge(self.number - 1), edge(self.number)) if ends else range(0)


@dataclass(frozen=True)
class Plan:
    """`shard` is what the user asked for, and `processes` share it. `is_sharded` holds even for 1/1."""

    shard: Shard = Shard()  # noqa: RUF009 (it is immutable)
    is_sharded: bool = False
    resume: bool = False
    rank: int = 0
    processes: int = 1
    local_rank: int = 0
    local_processes: int = 1

    @classmethod
    def from_environment(cls, shard: str | None, resume: bool, fusion: FusionOptions | None = None) -> "Plan":
        """`accelerate launch` and torchrun set these variables."""
        plan = cls(Shard() if shard is None else Shard.parse(shard), shard is not None, resume)
        if "RANK" in os.environ and (processes := _variable("WORLD_SIZE", 1)) > 1:
            if (rank := _variable("RANK", 0)) >= processes:
                raise InputError(f"RANK is {rank}, but it counts from 0 and WORLD_SIZE is {processes}.")
            local = _variable("LOCAL_RANK", rank), _variable("LOCAL_WORLD_SIZE", 1)
            plan = cls(plan.shard, plan.is_sharded, resume, rank, processes, *local)
        if fusion and fusion.lm == RUN_MODEL:
            if not plan.own.is_whole:
                raise InputError(
                    "--lm run decodes each read with all the others, so shards or several processes would "
                    "give other calls. Use one process, or a stored model from `hf-genome lm build`."
                )
            if resume:
                logger.warning("With --lm run, --resume cannot take up calling halfway, and starts it again.")
        return plan

    @property
    def own(self) -> Shard:
        return self.shard.split(self.processes)[self.rank]

    def runtime(self, device: str, precision: str, threads: int | None) -> "Runtime":
        """A launcher's processes take turns at a machine's GPUs, and share its cores."""
        import torch

        from hf_genome.inference.runtime import Runtime

        if self.processes > 1:
            if device in ("auto", "cuda") and (count := torch.cuda.device_count()):
                device = f"cuda:{self.local_rank % count}"
            # Launchers set OMP_NUM_THREADS to 1, and one thread cannot feed a GPU.
            threads = threads or max(usable_cores() // max(self.local_processes, 1), 1)
        return Runtime.choose(device, precision, threads)


def _variable(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal():
        raise InputError(f"the environment variable {name} must be a whole number, got {text!r}.")
    return int(text)
