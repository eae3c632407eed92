"""What each base means to a fine-tuned DNABERT: saturation mutagenesis, and the attention of [CLS]."""

import copy
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_genome.dna import BASES, UNKNOWN_CODE, encode, reverse_complement
from hf_genome.errors import InputError
from hf_genome.inference.class_scores import choose_class, log_odds, trained_bases
from hf_genome.inference.runtime import Runtime
from hf_genome.inference.sequence_scoring import SequenceScorer
from hf_genome.io.motif_files import Explained
from hf_genome.models.dnabert.kmers import input_ids
from hf_genome.models.dnabert.tiling import tile_shares, tile_starts


class Explainer:
    """A score is the log odds of the class `label`, or a regression's value, as `predict` would give it."""

    def __init__(
        self,
        model: PreTrainedModel,
        label: str | None = None,
        both_strands: bool = False,
        runtime: Runtime | None = None,
        batch_size: int | None = None,
    ) -> None:
        self.scorer, self.both_strands = SequenceScorer(model, runtime, batch_size), both_strands
        if self.scorer.network.labels_tokens or not self.scorer.network.classifier:
            raise InputError(
                f"{self.scorer.name}: does not label whole sequences, so has no answer to explain. "
                "Fine-tune it on peaks or labelled sequences with recipes/finetune_dnabert.py."
            )
        self._class = choose_class(self.scorer, label)
        self.label, self._k = self.scorer.classes[self._class], model.config.kmer_size
        self.trained_bases = trained_bases(self.scorer)
        # The scorer's kernels never form the attention weights.
        self._trunk = copy.deepcopy(model.base_model).to(self.scorer.runtime.device).float().eval()
        self._trunk.set_attn_implementation("eager")

    def scores(self, sequences: Iterable[str]) -> Iterator[float]:
        return (float(self._score(own)) for own in self.scorer.tiled_logits(sequences, self.both_strands))

    def explain(self, name: str, sequence: str) -> Explained:
        """A sequence's logits are the mean of its tiles', so a change is run only in those that hold it."""
        strands = [sequence, reverse_complement(sequence)][: 1 + self.both_strands]
        starts = tile_starts(len(sequence), self.scorer.window_bases)
        size = len(sequence) - starts[-1]
        logits, attention = np.zeros(len(self.scorer.classes)), np.zeros(len(sequence))
        changes = np.zeros((len(sequence), len(BASES), len(logits)))
        for codes, step in zip(map(encode, strands), (1, -1), strict=False):
            for start, (first, end) in zip(starts, tile_shares(starts, size), strict=True):
                tile = codes[start : start + size]
                own, own_changes = self._mutate(tile)
                logits += own
                changes[::step, ::step][start : start + size] += own_changes
                attention[::step][start + first : start + end] += self._attention(tile)[first:end]
        count = len(strands) * len(starts)
        score = self._score(logits / count)
        mutagenesis = self._score((logits + changes) / count) - score
        return Explained(name, sequence, float(score), attention / len(strands), mutagenesis)

    def _score(self, logits: np.ndarray) -> np.ndarray:
        return log_odds(self.scorer, logits)[..., self._class]

    def _mutate(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits, and [bases, 4, classes] of changes to them. An unknown base is left alone."""
        places, bases = np.nonzero(
            (codes[:, None] != np.arange(len(BASES))) & (codes[:, None] != UNKNOWN_CODE)
        )
        mutants = np.tile(codes, (1 + len(places), 1))
        mutants[1 + np.arange(len(places)), places] = bases
        logits = self.scorer.logits(input_ids(mutants, self._k))
        changes = np.zeros((len(codes), len(BASES), logits.shape[1]))
        changes[places, bases] = logits[1:] - logits[0]
        return logits[0], changes

    @torch.no_grad()
    def _attention(self, codes: np.ndarray) -> np.ndarray:
        """In the last layer, as the mean over heads and over a base's k-mers. Even attention gives 1."""
        ids = torch.from_numpy(input_ids(codes, self._k))[None].to(self._trunk.device)
        weights = self._trunk(ids, output_attentions=True).attentions[-1][0, :, 0, 1:-1].mean(0).cpu().numpy()
        span = np.ones(self._k)
        return np.convolve(weights, span) / np.convolve(np.ones(len(weights)), span) * ids.shape[1]
