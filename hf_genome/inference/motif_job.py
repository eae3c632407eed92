"""`motifs`, from a file of sequences to a folder of results."""

import heapq
import itertools
import logging
import statistics
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from hf_genome.analysis.motifs.discovery import Findings, find_motifs
from hf_genome.analysis.motifs.logos import save_logo
from hf_genome.dna import encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.io.dna_text import check_dna
from hf_genome.io.genome import Genome
from hf_genome.io.intervals import read_intervals
from hf_genome.io.motif_files import write_motifs, write_per_base
from hf_genome.io.results_folder import ResultsFolder
from hf_genome.io.score_tables import REGRESSION, SINGLE_LABEL
from hf_genome.io.sequence_tables import SequenceRow, read_rows
from hf_genome.io.tables import class_name

if TYPE_CHECKING:
    from hf_genome.inference.attribution import Explainer

logger = logging.getLogger(__name__)

SAMPLED_BASES = 1_000_000  # Of the sequences, and of the negatives, for the test of enrichment.
LEAST_LOG_ODDS = 0.1  # A seqlet that is worth less changes no answer.
FEW_SEQUENCES = 50
GROUP_ROWS = 1024
LONGER_THAN_TRAINED = 1.5


class Best:
    """The rows of highest priority that have no more than so many bases, or else one. Copies count once."""

    def __init__(self, most_bases: int) -> None:
        self._room, self._heap, self._held = most_bases, list[tuple[float, int, SequenceRow]](), set[str]()
        self._dropped = -float("inf")
        self.offered = 0

    def offer(self, priority: float, row: SequenceRow) -> None:
        self.offered += 1
        if priority > self._dropped and row.sequence not in self._held:
            heapq.heappush(self._heap, (priority, -self.offered, row))
            self._held.add(row.sequence)
            self._room -= len(row.sequence)
        while self._room < 0 and len(self._heap) > 1:
            self._dropped, _, worst = heapq.heappop(self._heap)
            self._held.remove(worst.sequence)
            self._room += len(worst.sequence)

    def draw(self, row: SequenceRow) -> None:
        """For a sample that depends on neither the model nor the rows' order."""
        self.offer(zlib.crc32(row.sequence.encode()), row)

    def rows(self) -> list[SequenceRow]:
        return [row for *_, row in sorted(self._heap, reverse=True)]


class MotifInput:
    """The first row is read at once, so that a wrong file is reported before a model is loaded."""

    def __init__(
        self,
        path: Path,
        genome: Path | None,
        sequence_column: str | None = None,
        id_column: str | None = None,
        peak_bases: int | None = None,
    ) -> None:
        if not peak_bases:
            rows = read_rows(path, genome, sequence_column, id_column, label_columns=None)
        elif genome:
            rows = _peak_rows(path, Genome(genome), peak_bases)
        else:
            raise InputError("--peak-bases cuts windows from a genome. Give BED or narrowPeak with --genome.")
        if (first := next(rows, None)) is None:
            raise InputError(f"{path}: holds no sequences.")
        self.path, self.rows = path, itertools.chain([first], rows)


def _peak_rows(path: Path, genome: Genome, size: int) -> Iterator[SequenceRow]:
    for peak in read_intervals(path, genome.lengths):
        contig, start, stop = peak.centred(size)
        start, stop = max(start, 0), min(stop, genome.lengths[contig])
        name, bases = f"{contig}:{start}-{stop}", genome.fetch(contig, start, stop)
        bases = check_dna(
            reverse_complement(bases) if peak.strand == "-" else bases, f"{genome.path}: {name}"
        )
        yield SequenceRow(peak.line, name, bases, {})


def motifs_to_folder(
    source: MotifInput,
    negatives: MotifInput | None,
    explainer: "Explainer",
    most_bases: int,
    output: ResultsFolder,
) -> str:
    """Gives the closing summary."""
    started = time.perf_counter()
    best, sample, controls = Best(most_bases), Best(SAMPLED_BASES), Best(SAMPLED_BASES)
    with output.drafts() as folder:
        for row in negatives.rows if negatives else ():
            controls.draw(row)
        positives = _positives(source, explainer, most_bases, controls)
        while group := list(itertools.islice(positives, GROUP_ROWS)):
            for row, score in zip(group, explainer.scores(row.sequence for row in group), strict=True):
                best.offer(score, row)
                sample.draw(row)
        if not (chosen := best.rows()):
            raise InputError(f"{source.path}: no row is labelled {explainer.label}. Choose another --label.")
        _warn_of_length(chosen, explainer)
        progress = tqdm(chosen, unit=" sequences", disable=None, leave=False)
        rows = [explainer.explain(row.id, row.sequence) for row in progress]
        write_per_base(folder, rows)

        drawn, others = ([encode(row.sequence) for row in own.rows()] for own in (sample, controls))
        if 0 < len(others) < FEW_SEQUENCES:
            logger.warning("%d negatives are too few to test against, so shuffles are used.", len(others))
            others = []
        floor = 0 if explainer.scorer.problem_type == REGRESSION else LEAST_LOG_ODDS
        found = find_motifs(
            [encode(row.sequence) for row in rows], [row.importance for row in rows], drawn, others, floor
        )
        write_motifs(folder, found.motifs, found.background, rows)
        for motif in found.motifs:
            save_logo(motif, folder)
    bases, seconds = sum(len(row.sequence) for row in rows), time.perf_counter() - started
    return (
        f"{best.offered:,} sequences in; explained {explainer.label} in the {len(rows):,} that score "
        f"highest. {bases:,} bases in {seconds:.2f} s, {bases / seconds:,.0f} bases/s.\n"
        + _describe(found, f"{len(others):,} negatives" if others else "dinucleotide shuffles")
    )


def _positives(
    source: MotifInput, explainer: "Explainer", most_bases: int, controls: Best
) -> Iterator[SequenceRow]:
    """If the first rows' labels are all classes of the model, rows of another class go to `controls`."""
    scorer = explainer.scorer
    names = scorer.classes if scorer.problem_type == SINGLE_LABEL else []
    classes: dict[tuple[str, ...], str] = {
        (class_name(own),): name for name in names for own in (name, name.removeprefix("LABEL_"))
    }
    head = list(itertools.islice(source.rows, GROUP_ROWS))
    is_labelled = all(_labels(row) in classes for row in head)
    for row in itertools.chain(head, source.rows):
        where = f"{source.path}: line {row.line} ({row.id})"
        scorer.check_length(row.sequence, where)
        if is_labelled and classes.get(_labels(row)) != explainer.label:
            controls.draw(row)
        elif len(row.sequence) > most_bases:
            raise InputError(
                f"{where} has {len(row.sequence):,} bases, and each takes three passes of the model. "
                f"Give shorter sequences, or raise --max-bases from {most_bases:,}."
            )
        else:
            yield row


def _labels(row: SequenceRow) -> tuple[str, ...]:
    """As fine-tuning names its classes."""
    return tuple(map(class_name, row.labels.values()))


def _warn_of_length(rows: list[SequenceRow], explainer: "Explainer") -> None:
    usual, trained = statistics.median(len(row.sequence) for row in rows), explainer.trained_bases
    if trained and usual > LONGER_THAN_TRAINED * trained:
        logger.warning(
            f"The sequences have about {usual:,.0f} bases, but the model was fine-tuned on {trained:,}. "
            f"For peaks, --peak-bases {trained} is faster, and shows the model what it knows."
        )


def _describe(found: Findings, controls: str) -> str:
    lines = [
        f"{found.seqlets:,} seqlets in {found.distinct:,} distinct sequences gave {found.candidates:,} "
        f"candidates, and {len(found.motifs):,} passed the held-out tests against {controls}."
        + f" Enriched, but not relied on by the model: {found.unused}."
        * bool(found.unused)
    ]
    for name, consensus, _, sites, evidence in found.motifs:
        lines.append(f"{name}  {consensus}  {len(sites):,} sites  E = {evidence.enrichment_e:.1e}")
    if not found.motifs:
        is_few = found.distinct < FEW_SEQUENCES
        remedy = "Give more sequences" if is_few else "Check that the model predicts these sequences well"
        lines.append(f"No motif. {remedy}.")
    return "\n".join(lines)
