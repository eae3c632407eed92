"""Quality calibration, from an aligned BAM to a checkpoint."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pysam
from tqdm import tqdm

from hf_genome.analysis.basecall_accuracy import AccuracyCounts, assess_record
from hf_genome.analysis.quality_calibration import QUALITIES, Calibration, QualityCounts
from hf_genome.checkpoints import FOLDER
from hf_genome.errors import InputError, UnusableReadError
from hf_genome.inference.fusion_options import HEADER_MARK
from hf_genome.io.alignments import open_alignments, read_records
from hf_genome.io.output import text_writer
from hf_genome.io.read_groups import header_fields

FEWEST_READS, FEWEST_BASES, FEWEST_ERRORS = 20, 50_000, 500
SHORTEST_ALIGNMENT = 200  # A shorter one's identity is mostly chance.
MOST_CLIPPED = 0.25

# As `Engine.describe` writes it.
_SETTINGS = re.compile(
    r"\[weights=(\w+) quality_scale=(-?[\d.]+(?:e.\d+)?) quality_bias=(-?[\d.]+(?:e.\d+)?)\]"
)
_REMEDY = "Make it with `hf-genome basecall READS --model M --reference FASTA -o calls.bam`."


class AlignedCalls:
    """The header is checked on construction. It says which weights called the reads, and with what line."""

    def __init__(self, bam: Path) -> None:
        self.bam, self.skipped = bam, Counter[str]()
        if bam.exists() and not (bam.is_file() or bam.is_dir()):
            raise InputError(f"{bam}: is a pipe, but is read twice. Save it as a file.")
        with open_alignments(bam) as alignments:
            header, is_aligned = str(alignments.header), bool(alignments.nreferences)
        programs, groups = header_fields(header, "@PG"), header_fields(header, "@RG")
        settings = {found for program in programs for found in _SETTINGS.findall(program.get("DS", ""))}
        models = {
            name for group in groups for name in re.findall(r"basecall_model=(\S+)", group.get("DS", ""))
        }
        if not settings:
            raise InputError(f"{bam}: its header does not say that hf-genome called its reads. {_REMEDY}")
        if len(settings) > 1 or len(models) > 1:
            raise InputError(f"{bam}: mixes the calls of several models or calibrations. {_REMEDY}")
        if any(f"]. {HEADER_MARK} " in program.get("DS", "") for program in programs):
            raise InputError(f"{bam}: was called with --lm, which changes the qualities. {_REMEDY}")
        if not is_aligned:
            raise InputError(f"{bam}: is not aligned. {_REMEDY}")
        [(self.checksum, scale, bias)] = settings
        self.stored, self.model_name = Calibration(float(scale), float(bias)), "".join(models)
        self._groups = {group.get("ID") for group in groups if "basecall_model=" in group.get("DS", "")}

    def check_model(self, name: str, checksum: str) -> None:
        if checksum != self.checksum:
            raise InputError(
                f"{self.bam}: was called by another model ({self.model_name}, weights {self.checksum}) "
                f"than {name} (weights {checksum}). {_REMEDY}"
            )

    def count(self, max_reads: int) -> QualityCounts:
        bases, read_errors, errors = [], [], np.zeros(len(QUALITIES), np.int64)
        for record in tqdm(read_records(self.bam), unit=" records", disable=None, leave=False):
            if record.is_secondary or record.is_supplementary:
                continue
            try:
                read = self._assess(record)
            except UnusableReadError as error:
                self.skipped[error.reason] += 1
                continue
            bases.append(read.bases_by_quality[QUALITIES])
            errors += read.errors_by_quality[QUALITIES]
            read_errors.append(max(1 - read.identities[0], 1 / read.bases))
            if len(bases) == max_reads:
                break
        table = np.array(bases, np.float64).reshape(-1, len(QUALITIES))
        counts = QualityCounts(self.stored, table, errors, np.array(read_errors))
        self._check_enough(counts)
        return counts

    def _assess(self, record: pysam.AlignedSegment) -> AccuracyCounts:
        if not record.has_tag("RG") or record.get_tag("RG") not in self._groups:
            raise UnusableReadError("not in the basecaller's read groups")
        if record.is_unmapped:
            raise UnusableReadError("unmapped")
        read = assess_record(record)
        if read.bases < SHORTEST_ALIGNMENT:
            raise UnusableReadError(f"under {SHORTEST_ALIGNMENT} aligned bases")
        if read.bases_by_quality[QUALITIES].sum() < read.bases:
            raise UnusableReadError("qualities missing or altered")
        return read

    def _check_enough(self, counts: QualityCounts) -> None:
        reads, bases, errors = len(counts.bases), int(counts.bases.sum()), int(counts.errors.sum())
        if reads < FEWEST_READS or bases < FEWEST_BASES or errors < FEWEST_ERRORS:
            skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.most_common())
            raise InputError(
                f"{self.bam}: too little to calibrate on: {reads:,} reads, {bases:,} aligned bases and "
                f"{errors:,} errors (skipped: {skipped or 'none'}). It takes at least {FEWEST_READS}, "
                f"{FEWEST_BASES:,} and {FEWEST_ERRORS}. Call more reads, against their own genome."
            )
        distinct = np.count_nonzero(counts.bases.sum(0))
        if counts.clipped_share > MOST_CLIPPED or distinct < 3 or self.stored.scale <= 0:
            raise InputError(
                f"{self.bam}: its qualities are too flat or clipped to show the decoder's own. Set "
                "quality_scale to 1 and quality_bias to 0 in the model's config.json, and basecall again."
            )


def check_destination(model: str, output: Path | None) -> None:
    """Without `output`, the model is to be changed in place."""
    if output is None and not Path(model).is_dir():
        raise InputError(f"{model}: a Hub model cannot be changed in place. Write a copy with -o FOLDER.")
    target = output or Path(model)
    if target.resolve().is_relative_to(FOLDER.parent):
        raise InputError(f"{target}: is inside the installed package. Write a copy elsewhere with -o FOLDER.")


def store_in_place(folder: Path, fitted: Calibration) -> None:
    path = folder / "config.json"
    config = json.loads(path.read_bytes()) | {"quality_scale": fitted.scale, "quality_bias": fitted.bias}
    with text_writer(path) as write:
        write(json.dumps(config, indent=2, sort_keys=True) + "\n")
