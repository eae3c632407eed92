"""Carries out a job as its plan says: whole or a shard, afresh or resumed, alone or under a launcher.

A launcher's processes do not talk to each other. Each calls a shard into a hidden folder, and the last to
finish merges them.
"""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Callable

from hf_genome.errors import InputError
from hf_genome.inference.job_record import JobRecord
from hf_genome.inference.merging import FinishedShard, join_shards, ordered_shards
from hf_genome.inference.results import FileResults, Results, receipt_of
from hf_genome.inference.shards import Plan
from hf_genome.inference.work import JOURNAL, SavedWork, Work
from hf_genome.io.locks import BusyError

logger = logging.getLogger(__name__)


def carry_out(job: JobRecord, plan: Plan, results: Results, call: Callable[[Work], None]) -> str:
    """`call` writes the reads of the work's shard that are not yet done. Gives the closing lines."""
    job = results.named_in(dataclasses.replace(job, shard=plan.shard))
    if isinstance(results, FileResults) and results.has_streams:
        call(work := Work(job, results.outputs))
        return work.resumed(results.new_tally()).describe()
    if plan.resume:
        if is_finished(job, results):
            return f"{results.path} is already finished."
        _refuse_other_processes(plan, results)
    if plan.processes == 1:
        return f"Shard {plan.shard}: " * plan.is_sharded + produce(job, results, plan, call)

    own_job, own = dataclasses.replace(job, shard=plan.own), results.share(plan.own)
    closing = "It had finished."
    if not (plan.resume and is_finished(own_job, own)):
        closing = produce(own_job, own, dataclasses.replace(plan, is_sharded=True), call)
    return f"Process {plan.rank + 1} of {plan.processes}: {closing}\n{_gather(job, plan, results)}"


def produce(job: JobRecord, results: Results, plan: Plan, fill: Callable[[SavedWork], None]) -> str:
    work = SavedWork(job, results.work_folder, results.drafts)
    with work.held(results.path, plan.resume):
        if not work.record.is_complete:
            fill(work)
        closing = results.publish(work, plan)
        shutil.rmtree(results.shares_folder, ignore_errors=True)
    return closing


def is_finished(job: JobRecord, results: Results) -> bool:
    finished = results.finished()
    if finished is None:
        if results.path.is_file() and not (results.work_folder.exists() or results.shares_folder.exists()):
            logger.warning("Nothing records how %s was made, so it is called again.", results.path)
        return False
    finished.refuse_to_become(job, results.path)
    if results.work_folder.exists() or results.shares_folder.exists():  # It was killed while clearing up.
        work = SavedWork(job, results.work_folder, results.drafts)
        with contextlib.suppress(BusyError), work.held(results.path, resume=True):
            shutil.rmtree(results.shares_folder, ignore_errors=True)
    return True


def _refuse_other_processes(plan: Plan, results: Results) -> None:
    names = (path.name for path in results.shares_folder.glob("*-of-*"))
    totals = {int(name.partition("-of-")[2].partition(".")[0]) for name in names}
    if (journal := JobRecord.load(results.work_folder / JOURNAL)) and not journal.is_complete:
        totals.add(plan.shard.total)
    if totals and plan.own.total not in totals:
        raise InputError(
            f"{results.path}: cannot be resumed, as the earlier run differs in its number of processes "
            f"({min(totals) // plan.shard.total}, not {plan.processes}). Launch it in the same way."
        )


class _MergedMeanwhile(Exception):
    pass


def _gather(job: JobRecord, plan: Plan, results: Results) -> str:
    shares = [results.share(shard) for shard in plan.shard.split(plan.processes)]

    def unfinished() -> int:
        return sum(share.work_folder.exists() or not receipt_of(share.path).exists() for share in shares)

    def fill(work: SavedWork) -> None:
        if unfinished():
            raise _MergedMeanwhile
        shards = [FinishedShard.load(share.path) for share in shares]
        join_shards(work, ordered_shards(shards, plan.shard.split(plan.processes)), results)

    if (waiting := unfinished()) and results.shares_folder.exists():
        return (
            f"{waiting} of {plan.processes} processes have not finished. The last one writes {results.path}."
        )
    try:
        return produce(job, results, plan, fill)
    except (BusyError, _MergedMeanwhile):
        return f"Another process writes {results.path}."
