"""The files that `motifs` writes."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_genome.dna import BASES
from hf_genome.io.output import atomic_file, text_writer
from hf_genome.io.score_tables import text_cell

PER_BASE, MEME, SUMMARY, SITES = "per_base.npz", "motifs.meme", "motifs.tsv", "sites.tsv"
RESULT_PATTERNS = PER_BASE, "motif_*.png", SITES, SUMMARY, MEME


class Site(NamedTuple):
    """`start` counts from 0 on the forward strand. A site may overhang either end of its sequence."""

    sequence: int
    start: int
    is_reverse: bool


class Evidence(NamedTuple):
    """From held-out sequences. An E-value is a p-value times the number of candidates.

    contrast: how far a match's mean importance exceeds that of the other bases, in their standard deviations.
    """

    hits: int
    tested: int
    control_hits: int
    controls: int
    enrichment_e: float
    importance_e: float
    contrast: float


class Motif(NamedTuple):
    """`shares` is [width, 4], in the order ACGT."""

    name: str
    consensus: str
    shares: np.ndarray
    sites: list[Site]
    evidence: Evidence


class Explained(NamedTuple):
    """`attention` is [bases], and `mutagenesis` [bases, 4]: the change in `score` with each base."""

    id: str
    sequence: str
    score: float
    attention: np.ndarray
    mutagenesis: np.ndarray

    @property
    def importance(self) -> np.ndarray:
        """What the score loses, on average, when a base is changed."""
        return -self.mutagenesis.sum(1) / (len(BASES) - 1)


def write_per_base(folder: Path, rows: Sequence[Explained]) -> None:
    tracks = {
        name: np.concatenate([getattr(row, name) for row in rows], dtype=np.float32)
        for name in ("attention", "mutagenesis", "importance")
    }
    with atomic_file(folder / PER_BASE) as stream:
        np.savez(
            stream,
            allow_pickle=False,
            ids=[row.id for row in rows],
            scores=np.array([row.score for row in rows], np.float32),
            offsets=np.cumsum([0, *(len(row.sequence) for row in rows)]),
            bases=np.array(list("".join(row.sequence for row in rows))),
            **tracks,
        )


def write_motifs(
    folder: Path, motifs: Sequence[Motif], background: np.ndarray, rows: Sequence[Explained]
) -> None:
    with text_writer(folder / MEME) as write:
        write(f"MEME version 4\n\nALPHABET= {BASES}\n\nstrands: + -\n\nBackground letter frequencies\n")
        write(" ".join(f"{base} {share:.4f}" for base, share in zip(BASES, background, strict=True)) + "\n")
        for name, consensus, shares, sites, evidence in motifs:
            write(f"\nMOTIF {name} {consensus}\nletter-probability matrix: alength= {len(BASES)} ")
            write(f"w= {len(shares)} nsites= {len(sites)} E= {evidence.enrichment_e:.1e}\n")
            write("".join(" ".join(f"{share:.6f}" for share in column) + "\n" for column in shares))
    summaries = ((own.name, own.consensus, len(own.sites), *own.evidence) for own in motifs)
    _write_table(folder / SUMMARY, ("motif", "consensus", "sites", *Evidence._fields), summaries)
    places = (
        (
            rows[at].id,
            max(start, 0),
            min(start + len(own.shares), len(rows[at].sequence)),
            own.name,
            "+-"[reverse],
        )
        for own in motifs
        for at, start, reverse in own.sites
    )
    _write_table(folder / SITES, ("id", "start", "end", "motif", "strand"), places)


def _write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with text_writer(path) as write:
        for row in headings, *rows:
            cells = (f"{cell:.3g}" if isinstance(cell, float) else text_cell(str(cell)) for cell in row)
            write("\t".join(cells) + "\n")
