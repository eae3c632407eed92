"""Scores alleles with a masked model or a fine-tuned one. Every score is ALT minus REF."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from hf_genome.analysis.alleles import Change, Checked, centred_windows, known_flanks, locate, unscorable
from hf_genome.checkpoints import DEFAULT_SEQUENCE_MODEL
from hf_genome.dna import BASES, encode
from hf_genome.errors import InputError
from hf_genome.inference.class_scores import log_odds, telling_classes, trained_bases
from hf_genome.inference.hidden_bases import Stretch, base_log_probabilities
from hf_genome.inference.sequence_scoring import SequenceScorer
from hf_genome.io.genome import Genome
from hf_genome.io.score_tables import REGRESSION
from hf_genome.io.variant_writers import SCORED, Effect
from hf_genome.io.vcf import Record

ZERO_SHOT_WINDOW = 255
FLANK_BASES = 6  # Scored on either side of an indel or MNV. A deletion shows only in these.
GROUP_RECORDS = 256


class ZeroShot:
    def __init__(self, scorer: SequenceScorer, window: int | None, both_strands: bool | None) -> None:
        self.scorer, self.both_strands, most = scorer, both_strands is not False, scorer.window_bases
        self.window = min(ZERO_SHOT_WINDOW, most) if window is None else window
        if not 2 * FLANK_BASES < self.window <= most:
            raise InputError(f"--window must be from {2 * FLANK_BASES + 1} to {most}, got {self.window}.")
        self.columns, self.quantity = ["score"], "zero-shot log-likelihood"

    def obstacle(self, change: Change) -> str | None:
        if change.longest + 2 * FLANK_BASES > self.window:
            return "too_long"
        left, ref, alt, right = known_flanks(change, self.window)
        shortest = len(left) + min(len(ref), len(alt)) + len(right)
        return "no_context" if shortest <= self.scorer.kmer_size else None

    def values(self, changes: list[Change]) -> Iterable[list[float]]:
        wanted = [self._stretches(known_flanks(change, self.window)) for change in changes]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(wanted)))  # A site's SNVs share theirs.
        found = base_log_probabilities(self.scorer, distinct, self.both_strands)
        expected = dict(zip(distinct, found, strict=True))
        for change, stretches in zip(changes, wanted, strict=True):
            if len(stretches) == 1:
                [site] = expected[stretches[0]]
                yield [float(site[BASES.index(change.alt)] - site[BASES.index(change.ref)])]
                continue
            ref, alt = (
                np.choose(encode(own.context[own.start : own.stop]), expected[own].T) for own in stretches
            )
            # A difference of sums would charge the longer allele about log 4 for each extra base.
            yield [float((alt.mean() - ref.mean()) * min(len(ref), len(alt)))]

    @staticmethod
    def _stretches(change: Change) -> list[Stretch]:
        left, ref, alt, right = change
        if len(ref) == len(alt) == 1:
            return [Stretch(left + ref + right, len(left), len(left) + 1)]
        start, after = max(len(left) - FLANK_BASES, 0), min(len(right), FLANK_BASES)
        return [Stretch(left + own + right, start, len(left) + len(own) + after) for own in (ref, alt)]


class FineTuned:
    def __init__(self, scorer: SequenceScorer, window: int | None, both_strands: bool | None) -> None:
        if (window := trained_bases(scorer) if window is None else window) is None:
            raise InputError(
                f"{scorer.name}: does not record the length of the sequences that it was fine-tuned on. "
                "Give that length with --window."
            )
        if window < scorer.kmer_size:
            raise InputError(f"--window must be at least {scorer.kmer_size}, got {window}.")
        self.scorer, self.window, self.both_strands = scorer, window, bool(both_strands)
        self._classes = telling_classes(scorer)
        names = [scorer.classes[own] for own in self._classes]
        endings = [f"_{name}" for name in names] if len(names) > 1 else [""]
        self.columns = [kind + ending for kind in ("score", "ref_value", "alt_value") for ending in endings]
        scale = "predicted" if scorer.problem_type == REGRESSION else "log odds of"
        self.quantity = f"{scale} {names[0] if len(names) == 1 else 'each label'}"

    def obstacle(self, change: Change) -> str | None:
        size = len(centred_windows(change, self.window)[0])
        if change.longest > size:
            return "too_long"
        return "no_context" if size < self.scorer.kmer_size else None

    def values(self, changes: list[Change]) -> Iterable[list[float]]:
        pairs = [centred_windows(change, self.window) for change in changes]
        distinct = list(dict.fromkeys(itertools.chain.from_iterable(pairs)))
        found = dict(zip(distinct, self.scorer.tiled_logits(distinct, self.both_strands), strict=True))
        logits = np.array([[found[bases] for bases in pair] for pair in pairs], np.float64)
        odds = log_odds(self.scorer, logits)[..., self._classes]
        answers = self.scorer.scores(logits)[..., self._classes]
        return np.hstack([odds[:, 1] - odds[:, 0], answers[:, 0], answers[:, 1]]).tolist()


class VariantScorer:
    """`window` is in bases. By default, only a zero-shot score is averaged over both strands."""

    def __init__(
        self, scorer: SequenceScorer, window: int | None = None, both_strands: bool | None = None
    ) -> None:
        network = scorer.network
        if network.labels_tokens or not (network.classifier or network.masked_head):
            raise InputError(
                f"{scorer.name}: {'labels each base' if network.labels_tokens else 'has no head'}. Variants "
                f"need a masked model, such as {DEFAULT_SEQUENCE_MODEL}, or one that labels whole sequences."
            )
        self._method = (FineTuned if network.classifier else ZeroShot)(scorer, window, both_strands)
        self.columns = self._method.columns

    def describe(self) -> str:
        method = self._method
        return (
            f"Scores are ALT minus REF: {method.quantity} by {method.scorer.name}, in {method.window:,} "
            f"bases of {'both strands' if method.both_strands else 'the forward strand'}."
        )

    def score(self, checked: Iterable[Checked], genome: Genome) -> Iterator[tuple[Record, list[Effect]]]:
        """In order, with an effect for each ALT."""
        records = iter(checked)
        while group := list(itertools.islice(records, GROUP_RECORDS)):
            alleles = [
                [mismatch.status if mismatch else self._change(record, alt, genome) for alt in record.alts]
                for record, mismatch in group
            ]
            changes = [own for own in itertools.chain.from_iterable(alleles) if isinstance(own, Change)]
            values = iter(self._method.values(changes) if changes else ())
            for (record, _), alts in zip(group, alleles, strict=True):
                effects = [
                    Effect(own) if isinstance(own, str) else Effect(SCORED, next(values)) for own in alts
                ]
                yield record, effects

    def _change(self, record: Record, alt: str, genome: Genome) -> Change | str:
        """Or the reason why the allele gets no score."""
        if reason := unscorable(record.ref, alt):
            return reason
        change = locate(record, alt, genome, self._method.window)
        return self._method.obstacle(change) or change
