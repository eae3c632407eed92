"""Training labels for reference sites, from bisulfite sequencing or another caller."""

from collections import defaultdict

import numpy as np
from tqdm import tqdm

from hf_genome.errors import InputError
from hf_genome.inference.tally import describe_skips
from hf_genome.io.methylation_truth import MethylationTruth, is_pure


class SiteLabels:
    """Holds six bytes for each site. With `soft`, every site is kept, and its label is its frequency."""

    def __init__(self, truth: MethylationTruth, soft: bool) -> None:
        parts, partial = defaultdict[str, list](list), 0
        with tqdm(desc="Reading labels", unit=" sites", unit_scale=True, disable=None, leave=False) as bar:
            for contig, position, modified, coverage in truth:
                frequency = modified / coverage
                is_kept = soft | is_pure(modified, coverage)
                labels = (frequency if soft else frequency.round())[is_kept].astype(np.float16)
                parts[contig].append((position[is_kept].astype(np.uint32), labels))
                partial += len(position) - len(labels)
                bar.update(len(position))
        self._contigs = {contig: _sorted(parts.pop(contig), contig, truth) for contig in list(parts)}
        sites = sum(len(positions) for positions, _ in self._contigs.values())
        self.summary = (
            f"{truth.rows:,} rows of {truth.table.format}, {describe_skips(+truth.removed, 'removed')}. "
            f"{sites:,} sites are labelled, and {partial:,} left out as partly methylated."
        )
        if title := truth.table.title:
            self.summary += f" Taken for a header: {len(title)} line(s), down to {title[-1]!r}."
        if not sites:
            raise InputError(
                f"{truth.table.path}: gives no label. {self.summary} "
                "Lower --min-coverage, or pass --soft-labels."
            )

    def at(self, contig: str, positions: np.ndarray) -> np.ndarray:
        """float32, and NaN where there is no label."""
        known, labels = self._contigs.get(contig, (np.zeros(0), np.zeros(0)))
        if not len(known):
            return np.full(len(positions), np.nan, np.float32)
        # With any other type, NumPy would convert the whole contig for each search.
        places = known.searchsorted(positions.astype(known.dtype)).clip(max=len(known) - 1)
        return np.where(known[places] == positions, labels[places], np.nan).astype(np.float32)


def _sorted(parts: list, contig: str, truth: MethylationTruth) -> tuple[np.ndarray, np.ndarray]:
    positions, labels = map(np.concatenate, zip(*parts, strict=True))
    order = positions.argsort(kind="stable")
    positions, labels = positions[order], labels[order]
    is_new = np.ones(len(positions), bool)
    is_new[1:] = positions[1:] != positions[:-1]
    if len(clashes := positions[1:][~is_new[1:] & (labels[1:] != labels[:-1])]):
        raise truth.disagreement(contig, clashes[0])
    return positions[is_new], labels[is_new]
