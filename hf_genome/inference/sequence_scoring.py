"""The streaming DNABERT engine: tile sequences, batch the tiles, score them, and join their outputs."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit
from transformers import PreTrainedModel

from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL, resolve_model
from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import load_as_saved
from hf_genome.inference.engine import Engine
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.sequence_batches import Batch, batch_tiles
from hf_genome.inference.sequence_tiles import Piece, Pooling, Tile, cut_tiles, join_tiles, whole_sequences
from hf_genome.inference.stages import Stages
from hf_genome.io.dna_text import check_dna
from hf_genome.io.score_tables import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from hf_genome.kernels.cpu.buffers import keep_freed_memory
from hf_genome.kernels.transfer import upload
from hf_genome.models.dnabert.packed import PackedDnaBert, Request
from hf_genome.models.weights import Function

logger = logging.getLogger(__name__)

TOKENS_PER_UNIT = 512  # A batch size counts these.
CPU_BATCH_SIZE = 4
GPU_BATCH_SIZES = 4, 128
PRODUCTS_A_CORE = 10**9  # A cautious guess at the work that repays starting another thread.


class SequenceScorer(Engine):
    """Class scores and embeddings for DNA of any length. Results are NumPy arrays, in the input's order."""

    def __init__(
        self, model: PreTrainedModel, runtime: Runtime | None = None, batch_size: int | None = None
    ) -> None:
        runtime = runtime or Runtime.choose()
        super().__init__(model, runtime, batch_size)
        if runtime.precision == "int8":
            raise InputError("int8 is for basecalling only. Choose the precision auto.")
        keep_freed_memory()
        with self._network_lanes.on_device():
            self.network = PackedDnaBert(model, runtime.device, runtime.precision)
        fitting = runtime.activation_bytes_per_worker() // (self.network.bytes_per_row * TOKENS_PER_UNIT)
        default = CPU_BATCH_SIZE if runtime.is_cpu else int(np.clip(fitting, *GPU_BATCH_SIZES))
        self.batch_tokens = (batch_size or default) * TOKENS_PER_UNIT
        self._tokens_a_core = -(-PRODUCTS_A_CORE // model.num_parameters())
        # Each sequence needs these, and a transformers config is slow to read.
        self.kmer_size, self.window_bases = self.config.kmer_size, self.config.window_bases
        default_type = REGRESSION if self.config.num_labels == 1 else SINGLE_LABEL
        self.problem_type: str = self.config.problem_type or default_type

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] | None = None,
        device: str | torch.device = "auto",
        precision: str = "auto",
        threads: int | None = None,
        batch_size: int | None = None,
    ) -> Self:
        """`model` is a shipped checkpoint's name, a folder or a Hub id."""
        runtime = Runtime.choose(device, precision, threads)
        return cls(
            load_as_saved(resolve_model(model, DEFAULT_SEQUENCE_MODEL), "dnabert"), runtime, batch_size
        )

    @property
    def classes(self) -> list[str]:
        return [str(name) for _, name in sorted(self.config.id2label.items())]

    def predict(self, sequences: Iterable[str], both_strands: bool = False) -> Iterator[np.ndarray]:
        """[classes] for each sequence, or from a per-base model [bases, classes]."""
        pieces = self.predict_pieces(self._named(sequences), both_strands)
        return whole_sequences(pieces, self.network.labels_tokens)

    def embed(
        self,
        sequences: Iterable[str],
        pooling: str = "mean",
        per_base: bool = False,
        both_strands: bool = False,
    ) -> Iterator[np.ndarray]:
        """[width] for each sequence, the "mean" of its k-mers or its "cls" token; or [bases, width]."""
        pieces = self.embed_pieces(self._named(sequences), pooling, per_base, both_strands)
        return whole_sequences(pieces, per_base)

    def logits(self, token_ids: Iterable[ArrayLike]) -> np.ndarray:
        """[sequences, classes] from a sequence classifier. Each array is what `kmers.input_ids` gives."""
        rows = self._run_requests(((ids, [0]) for ids in token_ids), self._sequence_classifier())
        return np.concatenate([np.empty((0, self.config.num_labels), np.float32), *rows])

    def tiled_logits(self, sequences: Iterable[str], both_strands: bool = False) -> Iterator[np.ndarray]:
        """[classes] for each string of checked bases: `predict` before its softmax or sigmoid."""
        named = (("", bases) for bases in sequences)
        pieces = self._pieces(named, Pooling.CLS, both_strands, self._sequence_classifier())
        return whole_sequences(pieces, per_base=False)

    def log_probabilities(
        self, token_ids: Iterable[ArrayLike], places: Iterable[ArrayLike]
    ) -> Iterator[np.ndarray]:
        """[places, vocabulary] for each array, from the masked-language head. Masking is the caller's."""
        head = self.network.masked_head
        if head is None:
            raise InputError(
                f"{self.name}: has no masked-language head. "
                f"Use a pre-trained model, such as {DEFAULT_SEQUENCE_MODEL}."
            )
        return self._run_requests(zip(token_ids, places, strict=True), lambda x: head(x).log_softmax(1))

    def predict_pieces(self, named: Iterable[tuple[str, str]], both_strands: bool) -> Iterator[Piece]:
        """As `predict`, from ids and checked bases. Per-base results come a tile at a time."""
        pooling = Pooling.PER_BASE if self.network.labels_tokens else Pooling.CLS
        pieces = self._pieces(named, pooling, both_strands, self._classifier())
        return (piece._replace(values=self.scores(piece.values)) for piece in pieces)

    def embed_pieces(
        self, named: Iterable[tuple[str, str]], pooling: str, per_base: bool, both_strands: bool
    ) -> Iterator[Piece]:
        if pooling not in ("mean", "cls"):
            raise InputError(f"the pooling must be mean or cls, got {pooling!r}.")
        if per_base and pooling == "cls":
            raise InputError("[CLS] stands for a whole sequence. Choose either it or per-base embeddings.")
        return self._pieces(named, Pooling.PER_BASE if per_base else Pooling[pooling.upper()], both_strands)

    def scores(self, logits: np.ndarray) -> np.ndarray:
        """Softmax, sigmoid or nothing, by the problem's type."""
        if self.problem_type == REGRESSION:
            return logits
        if self.problem_type == MULTI_LABEL:
            return expit(logits)
        powers = np.exp(logits - logits.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)

    def check_length(self, bases: str, where: str) -> str:
        if len(bases) < (k := self.kmer_size):
            raise InputError(
                f"{where} is {bases}, but the model reads {k}-mers, so needs at least {k} bases. "
                "Remove it, or lengthen it."
            )
        return bases

    def _classifier(self) -> Function:
        if self.network.classifier is None:
            raise InputError(
                f"{self.name}: has no trained head, so predicts nothing. Fine-tune it on labelled sequences "
                "with recipes/finetune_dnabert.py, or use `hf-genome embed`."
            )
        return self.network.classifier

    def _sequence_classifier(self) -> Function:
        if self.network.labels_tokens:
            raise InputError(f"{self.name}: labels each base, but a classifier of whole sequences is needed.")
        return self._classifier()

    def _named(self, sequences: Iterable[str]) -> Iterator[tuple[str, str]]:
        for number, text in enumerate([sequences] if isinstance(sequences, str) else sequences, 1):
            where = f"sequence {number}"
            if not isinstance(text, str):
                raise InputError(f"{where} is of type {type(text).__name__}, not a string of bases.")
            yield str(number), self.check_length(check_dna(text, where), where)

    def _pieces(
        self,
        named: Iterable[tuple[str, str]],
        pooling: Pooling,
        both_strands: bool,
        head: Function | None = None,
    ) -> Iterator[Piece]:
        tiles = cut_tiles(named, self.kmer_size, self.window_bases, pooling, both_strands)
        return join_tiles(self._run(tiles, head, summed=pooling is Pooling.MEAN), pooling)

    def _run_requests(
        self, pairs: Iterable[tuple[ArrayLike, ArrayLike]], head: Function
    ) -> Iterator[np.ndarray]:
        tiles = (Tile(at, "", True, [self._request(at + 1, *pair)]) for at, pair in enumerate(pairs))
        return (values for _, [values] in self._run(tiles, head))

    def _request(self, number: int, token_ids: ArrayLike, places: ArrayLike) -> Request:
        """A place past the end would be read from the next sequence in the batch."""
        ids, wanted = np.asarray(token_ids, np.int64), np.asarray(places, np.int64).ravel()
        most, vocabulary = self.config.max_position_embeddings, self.config.vocab_size
        if ids.ndim != 1 or not 0 < len(ids) <= most or ids.min() < 0 or ids.max() >= vocabulary:
            raise InputError(f"sequence {number} must be 1 to {most} token ids, each below {vocabulary}.")
        if not len(wanted) or wanted.min() < 0 or wanted.max() >= len(ids):
            raise InputError(f"sequence {number} needs one or more places, each from 0 to {len(ids) - 1}.")
        return Request(ids, wanted)

    def _run(
        self, tiles: Iterable[Tile], head: Function | None, summed: bool = False
    ) -> Iterator[tuple[Tile, list[np.ndarray]]]:
        def score(batch: Batch) -> list[tuple[Tile, list[np.ndarray]]]:
            requests = [request for tile in batch.tiles for request in tile.requests]
            with self._network_lanes.enter(batch.cores):
                outputs = iter(self._outputs(requests, head, summed))
            return [(tile, [next(outputs) for _ in tile.requests]) for tile in batch.tiles]

        cores = self.runtime.threads if self.runtime.is_cpu else 1
        batches = batch_tiles(tiles, lambda: self.batch_tokens, cores, self._tokens_a_core)
        with Stages() as stages:
            scored = stages.map(score, batches, self.runtime.network_workers)
            yield from itertools.chain.from_iterable(scored)

    def _outputs(self, requests: list[Request], head: Function | None, summed: bool) -> list[np.ndarray]:
        """After running out of memory, this and later batches are halved."""
        try:
            return self._outputs_at_once(requests, head, summed)
        except torch.OutOfMemoryError:
            if len(requests) == 1:
                raise
        # Outside the handler, so that the failed attempt's tensors have been released.
        half = sum(len(request.ids) for request in requests) // 2
        if half < self.batch_tokens:
            self.batch_tokens = half
            logger.warning("Out of memory. Going on with batches of %d tokens.", half)
        first, second = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return self._outputs(first, head, summed) + self._outputs(second, head, summed)

    def _outputs_at_once(
        self, requests: list[Request], head: Function | None, summed: bool
    ) -> list[np.ndarray]:
        states, counts = self.network(requests), [len(request.wanted) for request in requests]
        if summed:
            lengths, counts = upload(torch.tensor(counts), states.device), [1] * len(counts)
            states = torch.segment_reduce(states, "sum", lengths=lengths, unsafe=True)
        values = (head(states) if head else states).cpu().numpy()
        if np.isnan(values).any():
            raise self._not_a_number()
        return [
            values[end - count : end] for count, end in zip(counts, itertools.accumulate(counts), strict=True)
        ]
