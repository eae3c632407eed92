"""`predict` and `embed`, from a file to a file."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from hf_genome.errors import InputError
from hf_genome.inference.tally import SequenceTally
from hf_genome.io.embedding_files import embedding_writer
from hf_genome.io.score_tables import WriteRows, prediction_writer
from hf_genome.io.sequence_tables import SequenceRow, read_rows

if TYPE_CHECKING:
    from hf_genome.inference.sequence_scoring import SequenceScorer
    from hf_genome.inference.sequence_tiles import Piece


class SequenceInput:
    """The first row is read at once, so that a wrong file is reported before a model is loaded."""

    def __init__(
        self, path: Path, genome: Path | None, sequence_column: str | None, id_column: str | None
    ) -> None:
        rows = read_rows(path, genome, sequence_column, id_column)
        if (first := next(rows, None)) is None:
            raise InputError(f"{path}: holds no sequences.")
        self.path = path
        self._rows: Iterator[SequenceRow] = itertools.chain(iter([first]), rows)

    def named(self, scorer: "SequenceScorer", tally: SequenceTally) -> Iterator[tuple[str, str]]:
        for row in self._rows:
            tally.add(row.sequence, scorer.window_bases)
            yield row.id, scorer.check_length(row.sequence, f"{self.path}: line {row.line} ({row.id})")


def predict_to_file(
    source: SequenceInput, scorer: "SequenceScorer", output: Path | None, both_strands: bool
) -> SequenceTally:
    tally = SequenceTally()
    pieces = scorer.predict_pieces(source.named(scorer, tally), both_strands)
    writer = prediction_writer(output, scorer.classes, scorer.problem_type, scorer.network.labels_tokens)
    return _write(pieces, writer, tally)


def embed_to_file(
    source: SequenceInput,
    scorer: "SequenceScorer",
    output: Path | None,
    pooling: str,
    per_base: bool,
    both_strands: bool,
) -> SequenceTally:
    tally = SequenceTally()
    pieces = scorer.embed_pieces(source.named(scorer, tally), pooling, per_base, both_strands)
    return _write(pieces, embedding_writer(output, scorer.config.hidden_size, per_base), tally)


def _write(
    pieces: Iterable["Piece"], writer: AbstractContextManager[WriteRows], tally: SequenceTally
) -> SequenceTally:
    with writer as write, tqdm(unit=" rows", unit_scale=True, disable=None, leave=False) as progress:
        for piece in pieces:
            write(piece.id, piece.start, piece.values)
            tally.rows += len(piece.values)
            progress.update(len(piece.values))
    return tally
