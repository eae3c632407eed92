"""What a BAM's header says about where its reads and calls come from."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hf_genome.io.alignments import open_alignments
from hf_genome.io.read_groups import header_fields
from hf_genome.io.sequences import ALIGNMENT_SUFFIXES

SIMULATED = "simulated"  # The simulator's sample name, which the basecaller passes on.
SIMULATED_WARNING = "These reads are simulated, so the figures do not hold for real ones."

_OURS = re.compile(r"Model (.+?): .*?\[weights=(\w+)")
_THEIRS = re.compile(r"(?:basecall_model|basecall_model_version_id|modbase_models)=(\S+)")


def models_in(header: str) -> list[str]:
    """Ours with their weights' checksums, and Dorado's or Guppy's by name."""
    programs, groups = (
        "\n".join(line.get("DS", "") for line in header_fields(header, kind)) for kind in ("@PG", "@RG")
    )
    models = dict.fromkeys(_THEIRS.findall(groups), "") | dict(_OURS.findall(programs))
    return [f"{name} (weights {weights})" if weights else name for name, weights in models.items()]


def read_origins(paths: Iterable[Path]) -> dict[str, Any]:
    """Empty if no file is SAM or BAM. A pipe is passed over, as it cannot be read again."""
    headers = []
    for path in paths:
        if path.name.lower().endswith(ALIGNMENT_SUFFIXES) and path.is_file():
            with open_alignments(path) as alignments:
                headers.append(str(alignments.header))
    groups = [group for header in headers for group in header_fields(header, "@RG")]
    origins = {
        "models": list(dict.fromkeys(model for header in headers for model in models_in(header))),
        "simulated_reads": any(SIMULATED in (group.get("LB"), group.get("SM")) for group in groups),
    }
    return origins if headers else {}
