"""The scale on which changes to a fine-tuned model's answer are measured."""

import numpy as np
from scipy.special import logsumexp

from hf_genome.errors import InputError
from hf_genome.inference.sequence_scoring import SequenceScorer
from hf_genome.io.score_tables import SINGLE_LABEL
from hf_genome.io.tables import list_columns


def log_odds(scorer: SequenceScorer, logits: np.ndarray) -> np.ndarray:
    """Of each class against the others, or a regression's values. Unlike probabilities, none saturate."""
    if scorer.problem_type != SINGLE_LABEL:
        return logits
    others = [logsumexp(np.delete(logits, own, -1), -1) for own in range(logits.shape[-1])]
    return logits - np.stack(others, -1)


def telling_classes(scorer: SequenceScorer) -> list[int]:
    """All of them, except the first of two, which only mirrors the second."""
    count = len(scorer.classes)
    return [1] if (scorer.problem_type, count) == (SINGLE_LABEL, 2) else list(range(count))


def choose_class(scorer: SequenceScorer, name: str | None) -> int:
    if name in scorer.classes:
        return scorer.classes.index(name)
    if name is None and len(telling := telling_classes(scorer)) == 1:
        return telling[0]
    fault = "has several outputs" if name is None else f"has no class {name!r}"
    raise InputError(f"{scorer.name}: {fault}. Choose one of {list_columns(scorer.classes)} with --label.")


def trained_bases(scorer: SequenceScorer) -> int | None:
    """The median length of the training sequences. Only the fine-tuning recipe records it."""
    return getattr(scorer.config, "trained_bases", None)
