"""What a BAM holds, and how it fits its signal and its reference, judged by its first records."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hf_genome.errors import InputError, UnusableReadError
from hf_genome.io import move_tags
from hf_genome.io.alignments import open_alignments, records_of
from hf_genome.io.genome import Genome
from hf_genome.io.modification_writer import has_calls
from hf_genome.io.origin import models_in
from hf_genome.io.signal_files import SignalFile
from hf_genome.io.signal_files.index import SignalIndex

SAMPLED_RECORDS = 2000


def bam_overview(bam: Path, files: Sequence[SignalFile], reference: Path | None) -> dict[str, Any]:
    """Counts are of the sampled primary records, and shares of the simplex ones among them."""
    alignments = open_alignments(bam)
    header, contigs = alignments.header, dict(zip(alignments.references, alignments.lengths, strict=True))
    counts, faults, strides = Counter[str](), Counter[str](), set[int]()
    with SignalIndex(files) as index:
        for record in itertools.islice(records_of(alignments, bam), SAMPLED_RECORDS):
            if record.is_secondary or record.is_supplementary:
                continue
            bases = record.query_sequence or ""
            counts.update(reads=1, mapped=not record.is_unmapped, bases=len(bases), cpgs=bases.count("CG"))
            counts.update(calls=has_calls(record), phased=record.has_tag("HP"))
            if move_tags.not_callable(record):
                continue
            parent = move_tags.signal_id(record)
            counts.update(simplex=1, split=parent != record.query_name, found=index.find(parent) is not None)
            try:
                strides.add(move_tags.moved_read(record).stride)
            except UnusableReadError as error:
                faults[error.reason] += 1
    simplex = counts["simplex"]
    return {
        "models": models_in(str(header)),
        "reads_sampled": counts["reads"],
        "mapped_reads": int(counts["mapped"]),
        "split_reads": counts["split"],
        "duplex_reads": counts["reads"] - simplex,
        "reads_with_calls": counts["calls"],
        "reads_with_a_haplotype": counts["phased"],
        "share_in_the_signal_files": counts["found"] / simplex if simplex else None,
        "share_with_usable_moves": 1 - faults.total() / simplex if simplex else None,
        "unusable_moves": dict(faults.most_common()),
        "strides": sorted(strides),
        "cpgs_per_base": counts["cpgs"] / counts["bases"] if counts["bases"] else None,
        "contigs": len(contigs),
        "reference": reference and _agreement(Genome(reference), contigs, bam),
    }


def _agreement(genome: Genome, contigs: dict[str, int], bam: Path) -> str:
    try:
        genome.check_contigs(contigs, bam)
    except InputError as error:
        return str(error)
    return "has every contig, at its length" if contigs else "not compared, as the BAM is unaligned"
