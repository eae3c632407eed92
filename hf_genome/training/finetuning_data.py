"""From the fine-tuning recipe's files to its task and its splits, with a report of what is used."""

import logging
from pathlib import Path
from typing import NamedTuple

from hf_genome.data.labelled import TextRows, read_dataset, read_file
from hf_genome.data.peak_windows import PEAK_TASK, PeakWindows, gc_share
from hf_genome.data.sequence_sets import SequenceSet, genome_spans
from hf_genome.data.task_choice import are_peaks, choose_task
from hf_genome.data.tasks import Task
from hf_genome.errors import InputError
from hf_genome.io.genome import Genome
from hf_genome.io.sequence_tables import Columns
from hf_genome.io.tables import list_columns
from hf_genome.training.finetuning_arguments import PEAKS, FinetuningArguments, LabelArguments

logger = logging.getLogger(__name__)

GC_GAP_WARNED = 0.03


class Splits(NamedTuple):
    task: Task
    train: SequenceSet
    validation: SequenceSet | None
    test: SequenceSet | None
    has_no_strand: bool


def load_splits(arguments: FinetuningArguments, data: LabelArguments, k: int) -> Splits:
    genome = Genome(Path(data.genome)) if data.genome else None
    texts = _read(data, genome)
    is_peaks = data.task == PEAKS or (not (data.task or data.label_columns) and are_peaks(texts["train"]))
    if is_peaks:
        task, sets = PEAK_TASK, _peak_sets(arguments, data, texts, genome)
    else:
        task = choose_task(texts["train"], data.task)
        sets = {split: _labelled(rows, task, genome, k) for split, rows in texts.items()}
        origin = "--task" if data.task else f"what is under {list_columns(list(texts['train'].cells))}"
        arguments.report(f"Task: {task}. That follows from {origin}{'' if data.task else '; see --task'}.")
    if "validation" not in sets and data.validation_share:
        sets["train"], sets["validation"] = _hold_out(arguments, sets["train"], data.validation_share)
    arguments.report(f"Rows: {', '.join(f'{len(rows):,} {split}' for split, rows in sets.items())}.")
    if arguments.process_index == 0:
        _warn_of_repeats(sets)
    has_no_strand = is_peaks and all(peak.strand == "." for peak in texts["train"].intervals)
    return Splits(task, sets["train"], sets.get("validation"), sets.get("test"), has_no_strand)


def _read(data: LabelArguments, genome: Genome | None) -> dict[str, TextRows]:
    """A file takes the place of the dataset's split."""
    columns = Columns(data.sequence_column, None, data.label_columns or None)
    texts = read_dataset(data.dataset_name, data.dataset_config_name, columns) if data.dataset_name else {}
    files = {"train": data.train_file, "validation": data.validation_file, "test": data.test_file}
    for split, name in files.items():
        if split != "train" and len(texts["train"].cells) > 1:  # Their order may differ between files.
            columns = columns._replace(labels=list(texts["train"].cells))
        if name:
            texts[split] = read_file(Path(name), genome, columns)
    return texts


def _labelled(rows: TextRows, task: Task, genome: Genome | None, k: int) -> SequenceSet:
    for row, bases in enumerate(rows.sequences):
        if len(bases) < k:
            raise InputError(f"{rows.where(row)} has {len(bases)} bases, but the model needs {k} or more.")
    places = [interval[1:4] for interval in rows.intervals]
    spans = genome_spans(places, genome.lengths) if genome and places else None
    return SequenceSet(rows.source, rows.sequences, task.targets(rows), spans)


def _peak_sets(
    arguments: FinetuningArguments, data: LabelArguments, texts: dict[str, TextRows], genome: Genome | None
) -> dict[str, SequenceSet]:
    if other := next((rows for rows in texts.values() if not rows.intervals), None):
        raise InputError(f"{other.source}: to train on peaks, every file must be BED, with --genome.")
    assert genome is not None
    peaks = [peak for rows in texts.values() for peak in rows.intervals]
    windows, sets = PeakWindows(genome, peaks, data.peak_bases, data.negatives_per_peak), {}
    arguments.report(f"Task: {PEAK_TASK}. The intervals are taken for peaks without labels; see --task.")
    for split, rows in texts.items():
        own = sets[split] = windows.labelled(rows.source, rows.intervals)
        background, centred = (own.take(own.targets == label).sequences for label in (0, 1))
        gc, background_gc, lost = gc_share(centred), gc_share(background), len(rows.intervals) - len(centred)
        arguments.report(
            f"{rows.source}: {len(centred):,} windows of {data.peak_bases} bases on peaks ({gc:.1%} GC), and "
            f"{len(background):,} of background ({background_gc:.1%} GC)."
            + f" Left out {lost:,} peaks that are repeated, in a gap or at an end."
            * bool(lost)
        )
        if abs(gc - background_gc) > GC_GAP_WARNED and arguments.process_index == 0:
            logger.warning(
                "Too little background matches the peaks' GC content, so that alone may be learnt."
            )
    return sets


def _hold_out(
    arguments: FinetuningArguments, rows: SequenceSet, share: float
) -> tuple[SequenceSet, SequenceSet]:
    train, validation = rows.split(share)
    if not (len(train) and len(validation)):
        raise InputError(
            f"{rows.source}: has too few different rows to hold any out. "
            "Give --validation_file, or --validation_share 0."
        )
    lost = len(rows) - len(train) - len(validation)
    arguments.report(
        f"Held out {len(validation):,} rows for validation{'' if rows.spans is None else ', by position'}."
        + f" Left out {lost:,} that overlap or repeat them." * bool(lost)
    )
    return train, validation


def _warn_of_repeats(sets: dict[str, SequenceSet]) -> None:
    for split, rows in sets.items():
        if split != "train" and (count := int(rows.repeats(sets["train"]).sum())):
            logger.warning(
                f"{rows.source}: {count:,} of the {len(rows):,} {split} rows ({count / len(rows):.1%}) "
                f"{'repeat' if rows.spans is None else 'repeat or overlap'} a training row, on either "
                f"strand, so the {split} scores may be too high."
            )
