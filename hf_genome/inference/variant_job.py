"""`variants`, from a VCF to a file or to the pipeline's rows."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from hf_genome.analysis.alleles import Checked, check_records
from hf_genome.errors import InputError
from hf_genome.inference.tally import describe_skips
from hf_genome.io.genome import Genome
from hf_genome.io.variant_writers import SCORED, Effect, variant_writer
from hf_genome.io.vcf import Record, Vcf

if TYPE_CHECKING:
    from hf_genome.inference.variant_scoring import VariantScorer

logger = logging.getLogger(__name__)

MISMATCHES_SHOWN = 3


@dataclass
class VariantTally:
    records: int = 0
    scored: int = 0
    unscored: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.perf_counter)

    def add(self, effects: list[Effect]) -> None:
        self.records += 1
        self.scored += sum(effect.status == SCORED for effect in effects)
        self.unscored.update(effect.status for effect in effects if effect.status != SCORED)

    def describe(self) -> str:
        seconds = time.perf_counter() - self.started
        return (
            f"{self.records:,} records in, {describe_skips(self.unscored, 'alleles unscored')}. "
            f"{self.scored:,} scored in {seconds:.2f} s, {self.scored / seconds:,.0f} alleles/s."
        )


class VariantInput:
    """A file is checked to its end at once, so that no fault turns up after hours. A pipe cannot be."""

    def __init__(self, path: Path, genome: Genome, mismatch_share: float) -> None:
        self.vcf, self.genome, self.records = Vcf(path), genome, None
        if path.is_file():
            self.records = sum(1 for _ in check_records(Vcf(path), genome, mismatch_share))
        self.checked = check_records(self.vcf, genome, mismatch_share)
        for contig, length in self.vcf.lengths.items():
            if (own := genome.lengths.get(contig, length)) != length:
                logger.warning(
                    f"{path}: gives {contig} {length:,} bases, but {genome.path} has {own:,}. "
                    "Check that they are of the same build."
                )
                break


def score_records(
    checked: Iterable[Checked], genome: Genome, scorer: "VariantScorer", tally: VariantTally
) -> Iterator[tuple[Record, list[Effect]]]:
    for record, effects in scorer.score(_naming_mismatches(checked), genome):
        tally.add(effects)
        yield record, effects


def variants_to_file(source: VariantInput, scorer: "VariantScorer", output: Path | None) -> VariantTally:
    tally = VariantTally()
    scored = score_records(source.checked, source.genome, scorer, tally)
    with variant_writer(output, source.vcf, scorer.columns, scorer.describe()) as write:
        for record, effects in tqdm(scored, total=source.records, unit=" records", disable=None, leave=False):
            write(record, effects)
        if not tally.scored:
            raise InputError(
                f"{source.vcf.path}: no allele can be scored: {describe_skips(tally.unscored, 'unscored')}."
            )
    return tally


def _naming_mismatches(checked: Iterable[Checked]) -> Iterator[Checked]:
    shown = 0
    for record, mismatch in checked:
        if mismatch and (shown := shown + 1) <= MISMATCHES_SHOWN:
            logger.warning("%s It is left unscored.", mismatch.message)
        yield record, mismatch
