"""A context is a prefix's latest bases in one integer: a 1 bit, then two bits a base, the latest lowest.

So it holds at least `n` bases if it is at least 4 ** n.
"""

import numba

CONTEXT_BASES = 24
EMPTY_CONTEXT = 1
_FULL = 4**CONTEXT_BASES

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined = numba.njit(forceinline=True, error_model="numpy")


@inlined
def extend_context(context: int, code: int) -> int:
    longer = context * 4 + code
    return longer if longer < _FULL else (longer & (_FULL - 1)) | _FULL


@inlined
def latest(context: int, bases: int) -> int:
    return context & ((1 << 2 * bases) - 1)
