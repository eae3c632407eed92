"""Lists the reads without decoding them, so that any stretch of them can be read on its own."""

import bisect
import itertools
from array import array
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from hf_genome.io.signal_files import SignalFile, map_files, read_files
from hf_genome.signals.read import SignalRead

MOST_SAMPLES = 2**32  # A damaged record may claim any number.
COMPARED_AT_ONCE = 2**16


class Catalogue:
    """Of the reads that `read_signals` gives, in its order. It takes 20 bytes for each.

    `ends` has the running total of their samples, and `absent` counts the `read_ids` that are not among them.
    """

    def __init__(self, files: list[SignalFile], read_ids: set[str] | None, max_reads: int | None) -> None:
        self._files, self._read_ids = files, read_ids
        self.ends, self._hashes, self._rows, self._file_starts = (
            array("q"),
            array("q"),
            array("I"),
            list[int](),
        )
        unseen, total = set(read_ids or ()), 0
        for row, read in itertools.islice(self._listed(), max_reads):
            total += 1 + min(read[1], MOST_SAMPLES)
            self.ends.append(total)
            self._hashes.append(hash(read))
            self._rows.append(row)
            if unseen:
                unseen.discard(read[0].lower())
        self.absent = 0 if len(self.ends) == max_reads else len(unseen)

    def _listed(self) -> Iterator[tuple[int, tuple[str, int]]]:
        listings = map_files(lambda reader: reader.catalogue, self._files)
        for listing in tqdm(listings, "Listing reads", len(self._files), disable=None, leave=False, delay=1):
            self._file_starts.append(len(self.ends))
            if self._read_ids is None:
                yield from enumerate(listing)
            else:
                yield from (
                    (row, read) for row, read in enumerate(listing) if read[0].lower() in self._read_ids
                )

    def take(self, numbers: range) -> Iterator[SignalRead]:
        """Those reads, with duplicates of any earlier read marked. The catalogue is of no use afterwards."""
        if not numbers:
            return iter(())
        file = bisect.bisect(self._file_starts, numbers.start) - 1
        reads = read_files(
            self._files[file:], self._read_ids, self._rows[numbers.start], self._repeated(numbers)
        )
        return (read for read in itertools.islice(reads, len(numbers)))

    def _repeated(self, numbers: range) -> array:
        """The hashes of those reads that also come before them."""
        hashes, repeated = np.frombuffer(self._hashes, np.int64), array("q")
        earlier, own = hashes[: numbers.start], hashes[numbers.start : numbers.stop]
        earlier.sort()
        own.sort()  # Searches for neighbouring values stay in the cache.
        for start in range(0, len(own) if len(earlier) else 0, COMPARED_AT_ONCE):
            some = own[start : start + COMPARED_AT_ONCE]
            repeated.extend(some[earlier.take(earlier.searchsorted(some), mode="clip") == some].tolist())
        return repeated
