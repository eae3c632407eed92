"""How well the reads' consensus matches a reference, by coverage. The reference only places and judges."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import joblib
import numpy as np
from tqdm import tqdm

from hf_genome.analysis.basecall_accuracy import UnmappedError
from hf_genome.analysis.polishing import assess_window
from hf_genome.analysis.read_windows import Piece, PieceStore, cut_read, piece_store
from hf_genome.errors import InputError
from hf_genome.io.reference import Reference
from hf_genome.io.sequences import SequenceRecord
from hf_genome.signals.basecall import phred

DEFAULT_COVERAGES = (1, 3, 5, 10, 20, 30, 50)
MOST_READS = 100  # For the row "all", unless a higher coverage is asked for.
HIGHEST_COVERAGE = 1000
UNEQUAL_WINDOWS = "Fewer windows reach the higher coverages. To compare rows, add --same-windows."

_READS_PER_THREAD = 32
_PIECES_PER_PROCESS = 5000  # Fewer are polished in about the time that a process takes to start.


def consensus_accuracy(
    records: Iterable[SequenceRecord | tuple[str, str]],
    reference: Reference,
    coverages: Iterable[int] = DEFAULT_COVERAGES,
    *,
    same_windows: bool = False,
    seed: int = 0,
    threads: int = 1,
    progress: bool = False,
) -> dict[str, Any]:
    """The report of `hf-genome evaluate consensus`, for records that start with a name and a sequence.

    With `same_windows`, every row has only the windows that reach the highest row's coverage.
    """
    coverages = sorted(set(coverages))
    check_coverages(coverages)
    bar: dict[str, Any] = {"disable": None if progress else True, "leave": False}
    with piece_store() as store:
        tally = _place_reads(tqdm(records, unit=" reads", **bar), reference, store, seed, threads)
        if not tally["mapped_reads"]:
            raise UnmappedError(tally["reads"])
        # Processes, because spoa holds the interpreter's lock.
        parallel = joblib.Parallel(min(threads, 1 + len(store) // _PIECES_PER_PROCESS), return_as="generator")
        windows = store.windows(reference, max([MOST_READS, *coverages]))
        assessed = parallel(joblib.delayed(assess_window)(window, coverages) for window in windows)
        totals = _totals_by_reach(tqdm(assessed, unit=" windows", **bar))

    highest = max(totals)
    rows = _rows({highest: totals[highest]} if same_windows else totals, coverages[:highest])
    return {
        "reads": tally["reads"],
        "mapped_reads": tally["mapped_reads"],
        "aligned_share": tally["aligned_bases"] / tally["bases"],
        "reference_share": rows[-1]["bases"] / sum(reference.contigs.values()),
        "consensus_identity": rows[-1]["identity"],
        "same_windows": len({row["windows"] for row in rows}) == 1,
        "coverages_not_reached": coverages[highest:],
        "by_coverage": rows,
    }


def check_coverages(coverages: Iterable[int]) -> None:
    for coverage in coverages:
        if not (isinstance(coverage, int | np.integer) and 1 <= coverage <= HIGHEST_COVERAGE):
            raise InputError(f"coverage {coverage!r}: give a whole number from 1 to {HIGHEST_COVERAGE}.")


def _place_reads(
    records: Iterable[SequenceRecord | tuple[str, str]],
    reference: Reference,
    store: PieceStore,
    seed: int,
    threads: int,
) -> Counter[str]:
    def place(record: SequenceRecord | tuple[str, str]) -> tuple[list[Piece], dict[str, int]]:
        name, sequence = record[0], record[1].upper()
        hits = reference.align(sequence)
        is_aligned = np.zeros(len(sequence), bool)
        for hit in hits:
            is_aligned[hit.q_st : hit.q_en] = True
        return [piece for hit in hits for piece in cut_read(name, sequence, hit, seed)], {
            "reads": 1,
            "mapped_reads": int(bool(hits)),
            "bases": len(sequence),
            "aligned_bases": int(is_aligned.sum()),
        }

    tally, remaining = Counter[str](), iter(records)
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(itertools.islice(remaining, _READS_PER_THREAD * threads)):
            for pieces, counts in pool.map(place, batch):
                store.add(pieces)
                tally.update(counts)
    return tally


def _totals_by_reach(assessed: Iterator[np.ndarray]) -> dict[int, np.ndarray]:
    """By how many of the coverages a window reaches, the sum of such windows' rows, led by their number."""
    totals: dict[int, Any] = defaultdict(int)
    for rows in assessed:
        totals[len(rows) - 1] += np.insert(rows, 0, 1, axis=1)
    return totals


def _rows(totals: dict[int, np.ndarray], coverages: Sequence[int]) -> list[dict[str, Any]]:
    return [
        *(
            _row(int(coverage), [rows[index] for reach, rows in totals.items() if index < reach])
            for index, coverage in enumerate(coverages)
        ),
        _row("all", [rows[-1] for rows in totals.values()]),
    ]


def _row(coverage: int | str, counts: list[np.ndarray]) -> dict[str, Any]:
    windows, reads, matches, mismatches, insertions, deletions = np.sum(counts, axis=0).tolist()
    errors = mismatches + insertions + deletions
    columns = matches + errors
    return {
        "coverage": coverage,
        "mean_reads": reads / windows,
        "windows": windows,
        "bases": columns - insertions,
        "identity": matches / columns if columns else None,
        "phred": phred(errors / columns) if errors else None,
        "mismatches": mismatches,
        "insertions": insertions,
        "deletions": deletions,
    }
