"""From a genome to a folder with simulated signal and the truth about it."""

import dataclasses
import datetime
import hashlib
import uuid
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from tqdm import tqdm

from hf_genome.data.genomes import Fragment, Genomes
from hf_genome.data.simulator import ADAPTER, Simulator
from hf_genome.data.site_labels import SiteLabels
from hf_genome.data.traces import Trace
from hf_genome.dna import decode, find_motif
from hf_genome.errors import InputError
from hf_genome.io.basecall_writers import basecall_records
from hf_genome.io.dorado_tags import Provenance
from hf_genome.io.genome import Genome
from hf_genome.io.methylation_truth import MethylationTruth
from hf_genome.io.modification_writer import Modification, set_groups
from hf_genome.io.origin import SIMULATED
from hf_genome.io.record_writer import record_writer
from hf_genome.io.results_folder import ResultsFolder
from hf_genome.io.signal_files.pod5_writer import pod5_writer
from hf_genome.io.sorting import sort_and_index
from hf_genome.signals.basecall import HIGHEST_QUALITY, Basecall
from hf_genome.signals.read import ReadInfo, RunInfo

READS, TRUTH = "reads.pod5", "truth.bam"
RESULT_PATTERNS = READS, TRUTH, f"{TRUTH}.*"

DESCRIPTION = "Simulated reads, with their true bases, moves and methylation. They are no real sample."
START_TIME = datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
FLOW_CELLS = {
    **{"r9": "FLO-MIN105", "r9.4.1": "FLO-MIN106", "r9.5": "FLO-MIN107", "r10": "FLO-MIN110"},
    **{"r10.3": "FLO-MIN111", "r10.4": "FLO-MIN112", "r10.4.1": "FLO-MIN114"},
}
CHANNELS = 512
SHORTEST_READ, LONGEST_READ = 50, 2_000_000  # Bases.


@dataclasses.dataclass(frozen=True)
class Library:
    """Reads are made until there are `reads` of them, or until they reach `coverage`. One may be infinite.

    Their lengths have a gamma distribution, whose deviation is `length_spread` times its mean.
    `methylation` is the share of CpGs that are methylated, or a table with each site's.
    """

    reads: float
    coverage: float
    mean_length: int
    length_spread: float
    methylation: float | Path

    def draw_length(self, random: np.random.Generator) -> int:
        variance = self.length_spread**2
        factor = random.gamma(1 / variance, variance) if variance > 1e-12 else 1
        return min(max(round(factor * self.mean_length), SHORTEST_READ), LONGEST_READ)


class _TrueHit(NamedTuple):
    """Stands in for minimap2's."""

    ctg: str
    r_st: int
    strand: int
    q_st: int
    q_en: int
    cigar_str: str
    MD: str
    NM: int = 0
    mapq: int = 60


class Simulation:
    """`run` writes the folder, and `describe` then says what is in it."""

    def __init__(self, genome: Path, output: Path, simulator: Simulator, library: Library, seed: int) -> None:
        self._folder = ResultsFolder(output, RESULT_PATTERNS)
        self._simulator, self._library, self._seed = simulator, library, seed
        self._genomes = Genomes([genome])
        self._contigs = _contigs(self._genomes, genome)
        self._size = int(self._genomes.ends[-1])
        self._labels = _labels(library.methylation, genome) if isinstance(library.methylation, Path) else None
        self._counts = Counter[str]()
        chemistry, rate = simulator.profile.chemistry, simulator.profile.sample_rate
        self._run = RunInfo(
            run_id=_identifier(f"{seed} {chemistry} {rate}".encode()),
            sample_rate=rate,
            flow_cell_product=FLOW_CELLS[chemistry],
            flow_cell_id=SIMULATED,
            device=SIMULATED,
            sample_id=SIMULATED,
            start_time=START_TIME,
        )

    def run(self, command: str) -> None:
        provenance = Provenance(SIMULATED, DESCRIPTION, command, [(self._run, "")])
        header = pysam.AlignmentHeader.from_text(provenance.header(self._contigs))
        with self._folder.drafts() as drafts:
            unsorted = drafts / "unsorted.bam"
            with (
                record_writer(unsorted, header, is_draft=True) as write_record,
                pod5_writer(drafts / READS, self._run, experiment_name=SIMULATED) as write_signal,
            ):
                for info, fragment, read in tqdm(self._reads(), unit=" reads", disable=None, leave=False):
                    write_signal(info, read.signal)
                    write_record(_true_record(header, provenance, info, fragment, read))
            sort_and_index(unsorted, drafts / TRUTH, threads=1)

    def describe(self) -> str:
        counts, profile = self._counts, self._simulator.profile
        lines = [
            f"{counts['reads']:,} simulated {profile.chemistry.upper()} reads at {profile.sample_rate} Hz: "
            f"{counts['bases']:,} bases ({counts['bases'] / self._size:.4g}x) in {counts['samples']:,} "
            f"samples. {counts['methylated']:,} of their {counts['sites']:,} CpGs are methylated.",
            f"Wrote {self._folder.path / READS} and {self._folder.path / TRUTH}.",
        ]
        if self._labels is not None:
            unlisted = f"{counts['unlisted']:,} CpGs in the reads are not listed, and so unmethylated."
            lines.insert(0, f"{self._library.methylation}: {self._labels.summary} {unlisted}")
        return "\n".join(lines)

    def _reads(self) -> Iterator[tuple[ReadInfo, Fragment, Trace]]:
        random, library, counts = np.random.default_rng(self._seed), self._library, self._counts
        clocks = Counter[int]()  # By channel, which reads one molecule at a time.
        while counts["reads"] < library.reads and counts["bases"] < library.coverage * self._size:
            fragment = self._genomes.draw(random, library.draw_length(random))
            read = self._simulator.read(random, fragment.codes, self._methylate(random, fragment))
            number, channel = counts["reads"], counts["reads"] % CHANNELS + 1
            # Named by its signal, or a control made with the same seed would have the same read ids.
            name = _identifier(read.signal.data)
            yield (
                ReadInfo(name, Path(READS), self._run, "", channel, 1, number, clocks[channel]),
                fragment,
                read,
            )
            clocks[channel] += len(read.signal) + self._run.sample_rate
            counts.update(reads=1, bases=len(fragment.codes), samples=len(read.signal))

    def _methylate(self, random: np.random.Generator, fragment: Fragment) -> np.ndarray:
        """It always draws as many numbers, so that a seed gives the same molecules at any methylation."""
        sites, is_modified = find_motif(fragment.codes, "CG"), np.zeros(len(fragment.codes), bool)
        if self._labels is None:
            shares = np.full(len(sites), self._library.methylation)
        else:
            offsets = len(fragment.codes) - 1 - sites if fragment.is_reverse else sites
            shares = self._labels.at(fragment.contig, fragment.start + offsets)
        is_modified[sites] = random.random(len(sites)) < shares
        self._counts.update(
            sites=len(sites), methylated=int(is_modified.sum()), unlisted=int(np.isnan(shares).sum())
        )
        return is_modified


def _identifier(contents: bytes | memoryview) -> str:
    return str(uuid.UUID(bytes=hashlib.sha256(contents).digest()[:16], version=4))


def _contigs(genomes: Genomes, path: Path) -> dict[str, int]:
    name, count = Counter(name for name, _ in genomes.contigs).most_common(1)[0]
    contigs = dict(genomes.contigs)
    if count > 1 or "" in contigs:
        fault = "a '>' has no name after it" if "" in contigs else f"{count} sequences are named {name!r}"
        raise InputError(f"{path}: {fault}. Give each sequence a name of its own.")
    return {name: length for name, length in contigs.items() if length}  # SAM allows no empty contig.


def _labels(table: Path, genome: Path) -> SiteLabels:
    try:
        return SiteLabels(MethylationTruth(table, Genome(genome), min_coverage=1), soft=True)
    except InputError as error:  # The options that it suggests are those of `prepare`.
        raise InputError(str(error).partition(" Lower --min-coverage")[0]) from error


def _true_record(
    header: pysam.AlignmentHeader, provenance: Provenance, info: ReadInfo, fragment: Fragment, read: Trace
) -> pysam.AlignedSegment:
    """Its moves have a stride of one sample, as no other is exact."""
    stall, bases, sequence = int(read.starts[0]), len(fragment.codes), decode(read.codes)
    moves = np.zeros(len(read.signal) - stall, np.uint8)
    moves[read.starts[:-1] - stall] = 1
    qualities = np.full(len(read), HIGHEST_QUALITY, np.uint8)
    call = Basecall(info, len(read.signal), 1, sequence=sequence, qualities=qualities, moves=moves)
    strand = -1 if fragment.is_reverse else 1
    hit = _TrueHit(fragment.contig, fragment.start, strand, len(ADAPTER), len(read), f"{bases}M", str(bases))
    [record] = basecall_records(header, provenance, call, [hit])
    record.set_tag("ts", stall, "i")
    record.set_tag("sv", None)  # Nothing was normalised.
    sites = find_motif(read.codes, "CG")
    set_groups(record, [Modification("C", "m").group(sequence, sites, read.is_modified[sites].astype(float))])
    return record
