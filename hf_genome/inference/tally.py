"""Counts what went into a run and what came out."""

import time
from collections import Counter
from dataclasses import dataclass, field

from hf_genome.dna import BASES
from hf_genome.errors import UnusableReadError
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.sites import NOWHERE, Sites


def describe_skips(skipped: Counter[str], word: str = "skipped") -> str:
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped.most_common())
    return f"{skipped.total():,} {word}" + (f" ({reasons})" if reasons else "")


@dataclass
class Tally:
    reads: int = 0
    bases: int = 0
    samples: int = 0
    absent: int = 0  # Reads that were asked for by id and are in no file.
    skipped: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.perf_counter)

    def add(self, call: Basecall) -> None:
        self.reads += 1
        if call.skipped:
            self.skipped[call.skipped] += 1
        else:
            self.bases += len(call.sequence)
            self.samples += call.samples

    @property
    def called(self) -> int:
        return self.reads - self.skipped.total()

    def failure(self) -> str:
        return "" if self.called else f"no read was called. {self.describe_reads()}"

    def describe_reads(self) -> str:
        absent = f" Listed ids not found: {self.absent:,}." if self.absent else ""
        return f"{self.reads:,} reads in, {self.called:,} called, {describe_skips(self.skipped)}.{absent}"

    def describe(self) -> str:
        seconds = time.perf_counter() - self.started
        speed = f"{self.bases:,} bases in {seconds:.2f} s, {self.samples / seconds:,.0f} samples/s."
        return f"{self.describe_reads()} {speed}"


@dataclass
class MethylationTally:
    records: int = 0
    sites: int = 0
    not_in_read: int = 0
    emptied: int = 0  # Records that lost their old calls and got no new ones.
    uncalled: Counter[str] = field(default_factory=Counter)
    dropped_sites: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.perf_counter)

    def add(self, outcome: Sites | UnusableReadError | None) -> None:
        assert outcome is not None
        self.records += 1
        if isinstance(outcome, UnusableReadError):
            self.uncalled[outcome.reason] += 1
            return
        self.sites += len(outcome)
        self.not_in_read += int((outcome.read_pos == NOWHERE).sum())
        self.dropped_sites["near a read's end"] += outcome.near_ends
        self.dropped_sites["too little or too much signal"] += outcome.wrong_length

    def failure(self) -> str:
        return "" if self.sites else f"no site was called. {self.describe()}"

    def describe(self) -> str:
        seconds, called = time.perf_counter() - self.started, self.records - self.uncalled.total()
        untagged = f" ({self.not_in_read:,} lack the base in their read, so have no tag)"
        return (
            f"{self.records:,} records in, {called:,} called, "
            f"{describe_skips(self.uncalled, 'left uncalled')}. "
            f"{self.sites:,} sites{untagged if self.not_in_read else ''} "
            f"in {seconds:.2f} s, {self.sites / seconds:,.0f} sites/s; "
            f"{describe_skips(+self.dropped_sites, 'dropped')}."
            + (f" Old calls were removed from {self.emptied:,} uncalled records." if self.emptied else "")
        )


@dataclass
class SequenceTally:
    sequences: int = 0
    bases: int = 0
    tiled: int = 0
    with_unknown_bases: int = 0
    rows: int = 0
    started: float = field(default_factory=time.perf_counter)

    def add(self, sequence: str, window: int) -> None:
        self.sequences += 1
        self.bases += len(sequence)
        self.tiled += len(sequence) > window
        self.with_unknown_bases += sum(map(sequence.count, BASES)) < len(sequence)

    def describe(self) -> str:
        seconds = time.perf_counter() - self.started
        return (
            f"{self.sequences:,} sequences in ({self.tiled:,} tiled, "
            f"{self.with_unknown_bases:,} with unknown bases), {self.rows:,} rows out. "
            f"{self.bases:,} bases in {seconds:.2f} s, {self.bases / seconds:,.0f} bases/s."
        )
