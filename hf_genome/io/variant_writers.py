"""Writes variants' scores as a table with a row for each ALT, or into the VCF that they came from."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from hf_genome.io import bgzf
from hf_genome.io.output import atomic_file, text_writer
from hf_genome.io.score_tables import NUMBER_FORMAT, TABLE_SUFFIXES, text_cell
from hf_genome.io.vcf import ALLELE_COLUMNS, COLUMNS, Record, Vcf

VCF_SUFFIXES = ".vcf", ".vcf.gz"
VARIANT_SUFFIXES = *TABLE_SUFFIXES, *VCF_SUFFIXES
FIELDS = "chrom", "pos", "id", "ref", "alt", "status"
SCORED = "scored"
INFO_KEY = "DNABERT"


class Effect(NamedTuple):
    """Of one ALT. Unless the status is `SCORED`, it says why there are no values."""

    status: str
    values: Sequence[float] = ()


WriteEffects = Callable[[Record, list[Effect]], None]


def effect_rows(record: Record, effects: list[Effect], columns: Sequence[str]) -> Iterator[dict]:
    for alt, (status, values) in zip(record.alts, effects, strict=True):
        fields = record.contig, record.position, record.id, record.ref, alt, status
        yield dict(itertools.zip_longest((*FIELDS, *columns), (*fields, *values)))


def variant_writer(
    path: Path | None, source: Vcf, columns: Sequence[str], description: str
) -> AbstractContextManager[WriteEffects]:
    """`columns` name an effect's values. Those that start with "score" come first, and go into a VCF."""
    if path is not None and path.name.lower().endswith(VCF_SUFFIXES):
        return _vcf_writer(path, source, [name for name in columns if name.startswith("score")], description)
    return _table_writer(path, columns)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return NUMBER_FORMAT % value
    return "." if value is None else text_cell(str(value))


@contextlib.contextmanager
def _table_writer(path: Path | None, columns: Sequence[str]) -> Iterator[WriteEffects]:
    def write(record: Record, effects: list[Effect]) -> None:
        for row in effect_rows(record, effects, columns):
            write_text("\t".join(map(_cell, row.values())) + "\n")

    with text_writer(path) as write_text:
        write_text("\t".join(map(text_cell, (*FIELDS, *columns))) + "\n")
        yield write


@contextlib.contextmanager
def _vcf_writer(path: Path, source: Vcf, scores: Sequence[str], description: str) -> Iterator[WriteEffects]:
    def write(record: Record, effects: list[Effect]) -> None:
        cells = [cell or "." for cell in record.cells] + ["."] * (len(COLUMNS) - len(record.cells))
        cells[ALLELE_COLUMNS - 2 : ALLELE_COLUMNS] = record.ref, ",".join(record.alts)
        info = [own for own in cells[len(COLUMNS) - 1].split(";") if own.partition("=")[0] not in dropped]
        if any(effect.values for effect in effects):
            alleles = ("|".join(map(_cell, effect.values[: len(scores)])) or "." for effect in effects)
            info.append(f"{INFO_KEY}={','.join(alleles)}")
        cells[len(COLUMNS) - 1] = ";".join(info) or "."
        write_text("\t".join(cells) + "\n")

    dropped = "", ".", INFO_KEY
    kind, layout = ("Float", "") if len(scores) == 1 else ("String", f" Format: {'|'.join(scores)}")
    quoted = json.dumps(description + layout, ensure_ascii=False)
    header = [line for line in source.meta if not line.startswith(f"##INFO=<ID={INFO_KEY},")]
    if not (header and header[0].startswith("##fileformat=")):
        header.insert(0, "##fileformat=VCFv4.2")
    header.append(f"##INFO=<ID={INFO_KEY},Number=A,Type={kind},Description={quoted}>")
    header.append("\t".join([*COLUMNS, *source.headings[len(COLUMNS) :]]))
    with (_bgzip_writer if path.suffix.lower() == ".gz" else text_writer)(path) as write_text:
        write_text("\n".join(header) + "\n")
        yield write


@contextlib.contextmanager
def _bgzip_writer(path: Path) -> Iterator[Callable[[str], None]]:
    """tabix cannot index plain gzip."""
    pending = bytearray()

    def write(text: str) -> None:
        pending.extend(text.encode())
        if whole := len(pending) // bgzf.BLOCK_BYTES * bgzf.BLOCK_BYTES:
            stream.write(bgzf.deflate(bytes(pending[:whole])))
            del pending[:whole]

    with atomic_file(path) as stream:
        yield write
        stream.write(bgzf.deflate(bytes(pending)) + bgzf.END_OF_FILE)
