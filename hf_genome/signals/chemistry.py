"""Which pore made a run, and whether a model suits it."""

import dataclasses
import re
from collections.abc import Iterable

from hf_genome.errors import InputError
from hf_genome.signals.read import RunInfo, SignalRead

CHEMISTRIES = ("r9", "r9.4.1", "r9.5", "r10", "r10.3", "r10.4", "r10.4.1", "rna")

# R9.4 and R9.4.1 share their pore and their models. "r9" is the earlier, slower chemistry.
_FLOW_CELLS = {
    r"FLO-(MIN|PRO)004.*": "rna",
    r"FLO-(MIN|FLG|PRO)114.*": "r10.4.1",
    r"FLO-(MIN|PRO)112.*": "r10.4",
    r"FLO-(MIN|FLG|PRO)111.*": "r10.3",
    r"FLO-MIN110.*": "r10",
    r"FLO-MIN107.*": "r9.5",
    r"FLO-(MIN106|MINSP6|FLG001|PRO001|PRO002).*": "r9.4.1",
    r"FLO-MIN10[45]": "r9",
}
# Kits 111 and 112 were sold for both R9 and R10 flow cells, so they tell nothing.
_KITS = {
    r"(SQK|VSK)-\w{3}114.*": "r10.4.1",
    r"SQK-(LSK10[89]|LSK110|(RAD|RBK|RPB|PBK|PSK|RAB|LWB|LWP)00[1-4]|16S024|(DCS|PCS|PCB)10[89]).*": "r9.4.1",
}


def parse_chemistry(name: str) -> str:
    chemistry = {"r9.4": "r9.4.1"}.get(name.lower(), name.lower())
    if chemistry not in CHEMISTRIES:
        raise InputError(f"unknown chemistry {name!r}. Choose one of {', '.join(CHEMISTRIES)}.")
    return chemistry


def with_chemistry(reads: Iterable[SignalRead], name: str | None) -> Iterable[SignalRead]:
    """`reads`, with the user's word for their chemistry if there is one."""
    if name is None:
        return reads
    chemistry = parse_chemistry(name)
    return (dataclasses.replace(read, chemistry=chemistry) for read in reads)


def detect_chemistry(run: RunInfo) -> str | None:
    """The run's chemistry, or None if neither its flow cell nor its kit tells."""
    if "RNA" in run.kit.upper() or run.experiment_type.lower() == "rna":
        return "rna"  # Direct RNA also ran on R9.4.1 flow cells.
    table, name = (_FLOW_CELLS, run.flow_cell_product) if run.flow_cell_product else (_KITS, run.kit)
    return next((found for pattern, found in table.items() if re.fullmatch(pattern, name.upper())), None)


def describe_evidence(run: RunInfo) -> str:
    return f"flow cell {run.flow_cell_product or 'not recorded'}, kit {run.kit or 'not recorded'}"


def check_run(run: RunInfo, source: object, override: str | None, chemistry: str, sample_rate: int) -> None:
    """Refuse a run from `source` that a model for `chemistry` at `sample_rate` would call wrongly."""
    found = override or detect_chemistry(run)
    if found is not None and found != chemistry:
        evidence = "as --chemistry says" if override else describe_evidence(run)
        raise InputError(
            f"{source}: the reads are {found.upper()} ({evidence}), but the model is for "
            f"{chemistry.upper()}. Use a model trained for them; `hf-genome inspect` suggests one."
        )
    if run.sample_rate != sample_rate:
        raise InputError(
            f"{source}: the reads are at {run.sample_rate} Hz, but the model is for {sample_rate} Hz. "
            "Use a model trained at that rate."
        )
    if found is None:
        raise InputError(
            f"{source}: the chemistry is unknown ({describe_evidence(run)}). "
            f"If you know that the reads are {chemistry.upper()}, pass --chemistry {chemistry}."
        )
