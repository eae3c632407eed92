"""What is saved about a job, so that it can be resumed, merged, or known to be finished."""

import dataclasses
import json
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_genome import __version__
from hf_genome.errors import InputError
from hf_genome.inference.shards import Shard
from hf_genome.io.fingerprints import file_fingerprint, fingerprint
from hf_genome.io.output import text_writer
from hf_genome.io.signal_files import SignalFile

if TYPE_CHECKING:
    from hf_genome.inference.basecalling import Basecaller
    from hf_genome.inference.methylation import MethylationCaller


@dataclass(frozen=True)
class JobRecord:
    """`settings` has all that could change a result, named for messages. `notes` need not match.

    The first `done` reads or records gave `counts`, and outputs of `sizes` bytes. A finished job has `files`:
    each output's fingerprint, by its path from the first one's folder.
    """

    settings: dict[str, Any]
    notes: dict[str, Any] = field(default_factory=dict)
    shard: Shard = Shard()  # noqa: RUF009 (it is immutable)
    done: int = 0
    is_complete: bool = False
    sizes: list[int] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "JobRecord | None":
        try:
            fields = json.loads(path.read_bytes())
            return cls(**fields | {"settings": dict(fields["settings"]), "shard": Shard(*fields["shard"])})
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{path}: is unreadable or damaged. Remove it, and run its job again."
            ) from error

    def save(self, path: Path) -> None:
        with text_writer(path) as write:
            write(json.dumps(vars(self)) + "\n")

    def difference(self, other: "JobRecord") -> str:
        """The first setting in which this job is not like `other`, in words. Empty if there is none."""
        for name in self.settings | other.settings:
            own, others = (record.settings.get(name) for record in (self, other))
            if own != others:
                return f"{name} ({own or 'none'}, not {others or 'none'})"
        return ""

    def refuse_to_become(self, job: "JobRecord", path: Path) -> None:
        other_shard = self.shard != job.shard and f"--shard ({self.shard}, not {job.shard})"
        if difference := self.difference(job) or other_shard:
            raise InputError(
                f"{path}: cannot be resumed, as the earlier run differs in its {difference}. "
                "Repeat that run's inputs and options, or choose another output."
            )


def input_settings(
    command: str,
    files: Iterable[SignalFile],
    reference: Path | None,
    read_ids: Iterable[str] | None,
    max_reads: int | None,
    chemistry: str | None,
) -> dict[str, Any]:
    """Files are known by their content, as workflow engines stage them under other paths."""
    contents = [(file.path.name, file.barcode, file_fingerprint(file.path)) for file in files]
    return {
        "command": command,
        "version": __version__,
        "signal files": f"{len(contents):,} with checksum {fingerprint(contents)}",
        "--reference": reference and f"checksum {file_fingerprint(reference, None)}",
        "--read-ids": None if read_ids is None else f"checksum {fingerprint(sorted(read_ids))}",
        "--max-reads": max_reads,
        "--chemistry": chemistry,
    }


def model_settings(role: str, engine: "Basecaller | MethylationCaller") -> dict[str, Any]:
    config = {
        name: value
        for name, value in engine.config.to_dict().items()
        if not name.startswith("_") and name != "transformers_version"
    }
    return {
        f"{role} model": f"{engine.name} with weights {engine.checksum}",
        f"{role} model's configuration": f"checksum {fingerprint([config, engine.extractor.to_dict()])}",
        "--device": engine.runtime.device.type,
        f"{role} precision": engine.runtime.precision,
    }


def counts_of(tally: Any) -> dict[str, Any]:
    """A copy that JSON can hold, of a dataclass of numbers, counters and other tallies."""

    def plain(name: str, value: Any) -> Any:
        if isinstance(value, Counter):
            return [list(value), list(value.values())]  # JSON would turn keys that are numbers into text.
        if isinstance(value, dict) or dataclasses.is_dataclass(value):
            return counts_of(value)
        return time.perf_counter() - value if name == "started" else value

    return {name: plain(name, value) for name, value in _parts(tally).items()}


def add_counts(tally: Any, counts: Mapping[str, Any]) -> None:
    """Shards run side by side, so the tally's clock is set back to that of the longest."""
    parts = _parts(tally)
    for name, saved in counts.items():
        if isinstance(parts[name], Counter):
            parts[name].update(dict(zip(*saved, strict=True)))
        elif isinstance(saved, dict):
            add_counts(parts[name], saved)
        elif name == "started":
            parts[name] = min(parts[name], time.perf_counter() - saved)
        else:
            parts[name] += saved


def _parts(tally: Any) -> dict[str, Any]:
    return tally if isinstance(tally, dict) else vars(tally)
