"""Language models as Numba runs them: each predicts the base that follows a prefix."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from hf_genome.dna import UNKNOWN_CODE
from hf_genome.kernels.language import counts, gru, occurrences
from hf_genome.kernels.language.contexts import EMPTY_CONTEXT, compiled, extend_context, inlined

Predictor: TypeAlias = counts.Counts | gru.Gru | occurrences.Occurrences

_MODULES: dict[Any, Any] = {counts.Counts: counts, gru.Gru: gru, occurrences.Occurrences: occurrences}


class Scoring(NamedTuple):
    """How a predicted probability P becomes the factor by which a base multiplies its prefix's score.

    The factor is (bonus * P) ** alpha, and a prefix's score also has its length ** beta.
    levelling: from 0 to 1, how much of the likeliest base's lead over chance is taken from all four. At 1,
        following the model earns nothing, so a true variant pays once and not for every base after it.
    cap: the most by which any base's factor can fall short of the likeliest one's, as a natural logarithm.
    """

    alpha: float
    bonus: float = 4.0
    beta: float = 0.0
    levelling: float = 0.0
    cap: float = 30.0


def state_size(model: Any) -> int:
    """The numbers that a model keeps for each prefix, besides its latest bases. Only for compiled code."""
    raise NotImplementedError


def predict(model: Any, context: int, state: np.ndarray, probabilities: np.ndarray) -> None:
    """`state` is that of the prefix less its last base, and is moved on. Only for compiled code."""
    raise NotImplementedError


@overload(state_size, strict=False)
def _state_size(model: types.Type) -> Callable:
    module: Any = _MODULES.get(getattr(model, "instance_class", None))
    return getattr(module, "state_size", lambda model: 0)


@overload(predict, strict=False)
def _predict(model: types.Type, context: Any, state: Any, probabilities: Any) -> Callable:
    return _MODULES[model.instance_class].predict


@inlined
def weigh(scoring: Scoring, length: int, values: np.ndarray) -> None:
    """Turn the four probabilities that follow a prefix of `length` bases into factors."""
    alpha, likeliest = np.float32(scoring.alpha), max(values[0], values[1], values[2], values[3])
    lead = np.log(4 * np.float64(likeliest)) * (1 - scoring.levelling)
    best = scoring.alpha * (lead + np.log(scoring.bonus / 4))
    if scoring.beta and length:
        best += scoring.beta * np.log1p(1 / length)
    factor, floor = np.float32(np.exp(best)), np.float32(np.exp(-scoring.cap))
    for base in range(4):
        share = values[base] / likeliest
        values[base] = factor if share == 1 else factor * max(share**alpha, floor)


@compiled
def predict_along(model: Predictor, scoring: Scoring | None, codes: np.ndarray) -> np.ndarray:
    """[bases, 4]: the probabilities at each place of a sequence or, given `scoring`, the factors.

    The model starts afresh after an unknown base.
    """
    out = np.empty((len(codes), 4), np.float32)
    context, state = EMPTY_CONTEXT, np.zeros(state_size(model), np.float32)
    for place, code in enumerate(codes):
        predict(model, context, state, out[place])
        if scoring is not None:
            weigh(scoring, place, out[place])
        context = EMPTY_CONTEXT if code == UNKNOWN_CODE else extend_context(context, code)
    return out


@compiled
def factor_table(model: counts.Counts, scoring: Scoring, length: int) -> np.ndarray:
    """[4 ** length, 4]: the factors after every context, as the GPU's search takes them."""
    out, state = np.empty((4**length, 4), np.float32), np.zeros(0, np.float32)
    for bases in range(len(out)):
        predict(model, len(out) | bases, state, out[bases])
        weigh(scoring, 0, out[bases])
    return out
