"""A table with one row for each call."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from hf_genome.io.output import text_writer
from hf_genome.signals.moved_read import Alignment
from hf_genome.signals.sites import NOWHERE, Sites

COLUMNS = "read_id", "read_pos", "contig", "ref_pos", "strand", "probability"


@contextlib.contextmanager
def site_table_writer(path: Path) -> Iterator[Callable[[str, Alignment | None, Sites], None]]:
    with text_writer(path, "\t".join(COLUMNS) + "\n") as write_text:

        def write(read_id: str, alignment: Alignment | None, sites: Sites) -> None:
            contig, strand = (alignment.contig, "+-"[alignment.is_reverse]) if alignment else (".", ".")
            rows = []
            for read_pos, ref_pos, probability in zip(
                sites.read_pos.tolist(), sites.ref_pos.tolist(), sites.probability.tolist(), strict=True
            ):
                place = ".\t.\t." if ref_pos == NOWHERE else f"{contig}\t{ref_pos}\t{strand}"
                rows.append(
                    f"{read_id}\t{'.' if read_pos == NOWHERE else read_pos}\t{place}\t{probability:.9g}\n"
                )
            write_text("".join(rows))

        yield write
