"""What a user asks of a language model. It is checked without importing torch."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hf_genome.errors import InputError
from hf_genome.io.memory import usable_memory
from hf_genome.io.output import is_stream

if TYPE_CHECKING:
    from hf_genome.inference.fusion import Fusion
    from hf_genome.kernels.language import Scoring

RUN_MODEL = "run"
HEADER_MARK = "Language model"
DEFAULT_GIGABYTES = 8.0
MOST_OF_MEMORY = 0.6
LIMITS = {"alpha": (0, 5), "bonus": (0.25, 16), "beta": (0, 10), "memory": (1e-4, 128)}


@dataclass(frozen=True)
class FusionOptions:
    """`lm` is "run", a folder or a Hub id. A setting of None is the model's own. `memory` is in gigabytes."""

    lm: str | os.PathLike[str] | None = None
    alpha: float | None = None
    bonus: float | None = None
    beta: float | None = None
    memory: float | None = None
    beam_size: int | None = None

    def __post_init__(self) -> None:
        for name in LIMITS:
            if (value := getattr(self, name)) is None:
                continue
            if self.lm is None or (name == "memory" and self.lm != RUN_MODEL):
                raise InputError(f"--lm-{name} needs --lm{f' {RUN_MODEL}' * (name == 'memory')}.")
            if not LIMITS[name][0] <= value <= LIMITS[name][1]:
                raise InputError(
                    f"--lm-{name} must be from {LIMITS[name][0]} to {LIMITS[name][1]}, got {value}."
                )
        if self.lm is not None and self.lm != RUN_MODEL:
            check_model_name(os.fspath(self.lm))
        if self.lm is not None and self.beam_size == 1:
            raise InputError("greedy decoding cannot use a language model. Choose a --beam-size above 1.")

    def scoring(self, own: "Scoring") -> "Scoring":
        """A length exponent replaces the bonus, as in the paper, unless both are asked for."""
        bonus = 1.0 if self.beta and self.bonus is None else self.bonus
        chosen = {"alpha": self.alpha, "bonus": bonus, "beta": self.beta}
        scoring = own._replace(**{name: value for name, value in chosen.items() if value is not None})
        if self.alpha == 0 and self.beta is None:
            scoring = scoring._replace(beta=0)
        return type(scoring)(*map(float, scoring))  # Numba would compile again for each mixture of types.

    @property
    def memory_bytes(self) -> int:
        if self.memory is not None:
            return int(self.memory * 1e9)
        return int(min(DEFAULT_GIGABYTES * 1e9, MOST_OF_MEMORY * usable_memory()))

    def width(self, fusion: "Fusion | None") -> int:
        """The beam size that is used with `fusion`, which `load` gave."""
        from hf_genome.kernels.beam_search import DEFAULT_BEAM_SIZE

        return fusion.search.width if fusion else self.beam_size or DEFAULT_BEAM_SIZE

    def file_versions(self) -> set[tuple[int, int]]:
        """Changes when a stored model's folder is tuned, rebuilt or replaced."""
        files = () if self.lm is None or self.lm == RUN_MODEL else Path(self.lm).glob("*")
        return {(file.stat().st_ino, file.stat().st_mtime_ns) for file in files if file.is_file()}

    def load(self, output: Path | None = None) -> "Fusion | None":
        """The run model keeps its posteriors beside `output`, or else in the temporary folder."""
        if self.lm is None:
            return None
        from hf_genome.inference.fusion import StoredFusion, load_language_model
        from hf_genome.inference.two_pass import TwoPass

        if self.lm == RUN_MODEL:
            return TwoPass(self, None if output is None or is_stream(output) else output.resolve().parent)
        return StoredFusion(load_language_model(os.fspath(self.lm)), self)


def check_model_name(name: str) -> None:
    path = Path(name)
    is_hub_id = name.count("/") == 1 and not name.startswith((".", "/")) and not path.exists()
    if not (is_hub_id or (name and path.is_dir())):
        raise InputError(
            f"{name}: not a language model's folder or Hub id. Make one with `hf-genome lm build`."
        )
