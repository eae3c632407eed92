"""Checks that finished shards are all the parts of one job, and joins them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hf_genome.errors import InputError
from hf_genome.inference.job_record import JobRecord, add_counts
from hf_genome.inference.results import Results, changed_file, listed_files, receipt_of
from hf_genome.inference.shards import Shard
from hf_genome.inference.work import SavedWork

MISSING_SHOWN = 10


class FinishedShard(NamedTuple):
    calls: Path
    record: JobRecord

    @classmethod
    def load(cls, calls: Path) -> "FinishedShard":
        record = JobRecord.load(receipt_of(calls))
        if record is None:
            raise InputError(
                f"{calls}: is not a finished shard, as {receipt_of(calls).name} is not beside it. "
                "Finish it with --shard and --resume, and keep the two together."
            )
        return cls(calls, record)

    @property
    def files(self) -> list[Path]:
        return listed_files(self.calls, self.record)


def ordered_shards(shards: Sequence[FinishedShard], expected: Sequence[Shard]) -> list[FinishedShard]:
    first, found = shards[0], dict[Shard, FinishedShard]()
    for shard in shards:
        own = shard.record.shard
        if difference := shard.record.difference(first.record):
            raise InputError(f"{shard.calls}: differs from {first.calls} in its {difference}. Call it again.")
        if own not in expected:
            raise InputError(
                f"{shard.calls}: is shard {own}, but {first.calls} is shard {first.record.shard}."
            )
        if own in found:
            raise InputError(f"{shard.calls}: is shard {own}, as {found[own].calls} is. Give each only once.")
        found[own] = shard
    if missing := [str(shard.number) for shard in expected if shard not in found]:
        listed = ",".join(missing[:MISSING_SHOWN]) + ",..." * (len(missing) > MISSING_SHOWN)
        raise InputError(
            f"{len(missing)} of {len(expected)} shards missing: {listed}. "
            "Give all of them, once they have finished."
        )
    return [found[shard] for shard in expected]


def join_shards(
    work: SavedWork, shards: Sequence[FinishedShard], results: Results, header: Path | None = None
) -> None:
    """`header` is a file with no records, which then stands in for the first shard's header."""
    tally, outputs = results.new_tally(), len(results.drafts)
    for shard in shards:
        if changed := changed_file(shard.files[:outputs], shard.record):
            raise InputError(
                f"{changed}: is missing, or not as shard {shard.record.shard} left it. Copy or call it again."
            )
        add_counts(tally, shard.record.counts)
    parts = [[shard.files[output] for shard in shards] for output in range(outputs)]
    if header:
        parts[0].insert(0, header)
    work.join(parts, sum(shard.record.done for shard in shards), tally)
