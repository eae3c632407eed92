"""Counts what went into a run and what came out."""

import time
from collections import Counter
from dataclasses import dataclass, field

from hf_genome.signals.basecall import Basecall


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

    def describe_reads(self) -> str:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.skipped.most_common())
        return (
            f"{self.reads:,} reads in, {self.called:,} called, {self.skipped.total():,} skipped"
            + (f" ({reasons})." if reasons else ".")
            + (f" Listed ids not found: {self.absent:,}." if self.absent else "")
        )

    def describe(self) -> str:
        seconds = time.perf_counter() - self.started
        speed = f"{self.bases:,} bases in {seconds:.2f} s, {self.samples / seconds:,.0f} samples/s."
        return f"{self.describe_reads()} {speed}"
