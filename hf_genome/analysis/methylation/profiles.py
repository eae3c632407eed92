"""Mean methylation by distance from transcription starts or peaks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hf_genome.analysis.methylation.windows import Methylation, WindowSites
from hf_genome.io.intervals import read_intervals

REACH = 2000
TSS_BIN, PEAK_BIN = 50, 125

Anchor = tuple[str, int, bool]  # Contig, position, and whether it is on the minus strand.


class Profile:
    """Distances run along the anchor's strand. A site counts once for each anchor that it is near."""

    def __init__(self, name: str, anchors: Iterable[Anchor], bin_size: int) -> None:
        self.name, by_contig = name, defaultdict[str, set[tuple[int, int]]](set)
        for contig, position, is_reverse in anchors:
            by_contig[contig].add((position, is_reverse))
        self._anchors = {contig: np.array(sorted(own), np.int64) for contig, own in by_contig.items()}
        self._distances = np.arange(-REACH, REACH + 1, bin_size)
        self._edges = np.append(self._distances, REACH + bin_size) - bin_size // 2
        self._sums = defaultdict[str, np.ndarray](lambda: np.zeros((2, len(self._distances))))

    def add(self, source: str, sites: WindowSites, counts: Methylation, min_coverage: int) -> None:
        is_used = counts.coverage >= min_coverage
        if sites.contig not in self._anchors or not is_used.any():
            return
        positions, anchors = sites.position[is_used], self._anchors[sites.contig]
        near = slice(*anchors[:, 0].searchsorted([positions[0] - 2 * REACH, positions[-1] + 2 * REACH]))
        centres, is_reverse = anchors[near].T[:, :, None]
        bounds = positions.searchsorted(
            np.where(is_reverse, centres - self._edges + 1, centres + self._edges)
        )
        running = np.append(0, counts.frequency[is_used].cumsum())
        self._sums[source] += np.abs(np.diff([bounds, running[bounds]])).sum(axis=1)

    def rows(self) -> Iterator[dict[str, Any]]:
        for source, sums in self._sums.items():
            for distance, sites, total in zip(self._distances.tolist(), *sums.tolist(), strict=True):
                if sites:
                    place = {"profile": self.name, "source": source, "distance": distance}
                    yield place | {"sites": round(sites), "mean_frequency": total / sites}

    def median_difference(self, source: str, other: str) -> float | None:
        """Absolute, over the bins in which both have sites."""
        own, others = self._sums[source], self._sums[other]
        both = (own[0] > 0) & (others[0] > 0)
        differences = own[1, both] / own[0, both] - others[1, both] / others[0, both]
        return float(np.median(np.abs(differences))) if both.any() else None


def peak_anchors(path: Path, lengths: Mapping[str, int]) -> Iterator[Anchor]:
    """Each interval's summit, or else its middle."""
    for row in read_intervals(path, lengths, skip_absent=True):
        yield row.contig, row.centred(0)[1], row.strand == "-"


def tss_anchors(path: Path, lengths: Mapping[str, int]) -> Iterator[Anchor]:
    """Each interval's first base on its strand, so that a BED of whole transcripts will do."""
    for row in read_intervals(path, lengths, skip_absent=True):
        yield row.contig, row.stop - 1 if row.strand == "-" else row.start, row.strand == "-"
