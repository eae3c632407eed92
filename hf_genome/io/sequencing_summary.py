"""A table with one row for each read, under the column names that NanoPlot and pycoQC expect."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from hf_genome.io.basecall_writers import Writer
from hf_genome.io.dorado_tags import printable, read_name
from hf_genome.io.output import text_writer
from hf_genome.io.reference import Hit
from hf_genome.signals.basecall import Basecall
from hf_genome.signals.read import ReadInfo


@contextlib.contextmanager
def summary_writer(path: Path, aligned: bool) -> Iterator[Writer]:
    def row(call: Basecall, hits: Sequence[Hit]) -> dict[str, object]:
        return _read_columns(call) | (_alignment_columns(hits) if aligned else {})

    with text_writer(path, "\t".join(row(Basecall(ReadInfo(""), 0, 1), ())) + "\n") as write_text:
        yield lambda call, hits: write_text("\t".join(map(_cell, row(call, hits).values())) + "\n")


def _cell(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else printable(str(value))


def _read_columns(call: Basecall) -> dict[str, object]:
    info, rate = call.info, call.info.run.sample_rate
    start, duration = ((info.start_sample or 0) / rate, call.seconds) if rate else (0.0, 0.0)
    return {
        "filename": info.path.name if info.path else "",
        "read_id": read_name(info.read_id),
        "run_id": info.run.run_id or "unknown",
        "channel": info.channel or 0,
        "mux": info.mux or 0,
        "start_time": start,
        "duration": duration,
        "template_start": start,
        "template_duration": duration,
        "sequence_length_template": len(call.sequence),
        "mean_qscore_template": call.mean_quality if call.sequence else 0.0,
        "barcode_arrangement": info.barcode or "unclassified",
        "skip_reason": call.skipped or "-",
    }


def _alignment_columns(hits: Sequence[Hit]) -> dict[str, object]:
    hit = hits[0] if hits else None
    return {
        "alignment_genome": hit.ctg if hit else "*",
        "alignment_genome_start": hit.r_st if hit else -1,
        "alignment_genome_end": hit.r_en if hit else -1,
        "alignment_strand_start": hit.q_st if hit else -1,
        "alignment_strand_end": hit.q_en if hit else -1,
        "alignment_direction": "+-"[hit.strand < 0] if hit else "*",
        "alignment_mapq": hit.mapq if hit else 0,
        "alignment_accuracy": hit.mlen / hit.blen if hit else 0.0,
    }
