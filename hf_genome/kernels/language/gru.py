"""One step of a GRU, for one prefix."""

from typing import NamedTuple

import numba
import numpy as np

from hf_genome.kernels.cpu.elements import one_plus_exp_of_minus
from hf_genome.kernels.language.contexts import EMPTY_CONTEXT

_vectorised = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")


class Gru(NamedTuple):
    """Gates are in torch's order: reset, update, new.

    first: [4, gates], what each base gives the first layer's gates, bias included.
    matrices, biases: [2 * layers - 1, gates, ...]. The first layer's for its own state, and then each later
        layer's for its input and for its state.
    """

    first: np.ndarray
    matrices: np.ndarray
    biases: np.ndarray
    head: np.ndarray
    head_bias: np.ndarray


def state_size(model: Gru) -> int:
    return (len(model.matrices) + 1) // 2 * model.head.shape[1]


def predict(model: Gru, context: int, state: np.ndarray, probabilities: np.ndarray) -> None:
    if context == EMPTY_CONTEXT:
        state[:] = 0
    else:
        _step(model, context & 3, state)
    _multiply(model.head, model.head_bias, state[len(state) - model.head.shape[1] :], probabilities)
    largest, total = probabilities.max(), np.float32(0)
    for base in range(4):
        probabilities[base] = np.exp(probabilities[base] - largest)
        total += probabilities[base]
    probabilities /= total


@_vectorised
def _multiply(matrix: np.ndarray, bias: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """Four rows at a time. If that leaves some over, the last four overlap those before."""
    for start in range(0, len(out), 4):
        row = min(start, len(out) - 4)
        s0 = s1 = s2 = s3 = np.float32(0)
        r0, r1, r2, r3 = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        for column in range(len(x)):
            s0 += r0[column] * x[column]
            s1 += r1[column] * x[column]
            s2 += r2[column] * x[column]
            s3 += r3[column] * x[column]
        for offset, total in enumerate((s0, s1, s2, s3)):
            out[row + offset] = total + bias[row + offset]


@_vectorised
def _step(model: Gru, code: int, state: np.ndarray) -> None:
    width, one = model.head.shape[1], np.float32(1)
    given, own = model.first[code].copy(), np.empty(3 * width, np.float32)
    for layer in range(len(state) // width):
        hidden = state[layer * width : (layer + 1) * width]
        if layer:
            below = state[(layer - 1) * width : layer * width]
            _multiply(model.matrices[2 * layer - 1], model.biases[2 * layer - 1], below, given)
        _multiply(model.matrices[2 * layer], model.biases[2 * layer], hidden, own)
        for gate in range(2 * width):
            own[gate] = one / one_plus_exp_of_minus(given[gate] + own[gate])
        reset, update, own_new, given_new = own[:width], own[width:], own[2 * width :], given[2 * width :]
        for unit in range(width):
            total = given_new[unit] + reset[unit] * own_new[unit]
            new = (one + one) / one_plus_exp_of_minus(total + total) - one
            hidden[unit] = new + update[unit] * (hidden[unit] - new)
