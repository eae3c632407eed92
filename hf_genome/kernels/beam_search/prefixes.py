"""How the CPU and GPU searches name and score a prefix. They share this so that they break ties alike.

A prefix is known by a 64-bit hash of its bases. Candidates are ordered by one integer, whose bits are,
from the top: the float32 score, `TIE_BITS` of the hash, and `STEP_BITS` that say how it was reached.
"""

EMPTY_PREFIX = 0x243F6A8885A308D3
HASH_MULTIPLIER = 0x5851F42D4C957F2D
HASH_SHIFT = 29
TIE_BITS = 0xFFFFFF00
STEP_BITS = 0xFF
BASE_BITS = 3  # A step is the beam slot that it came from, shifted by this, plus the base added (0 for none).

# Each frame, scores are scaled by the power of two that brings the best to between 1 and 2. That is exact,
# and needs no division: the factor's bits are RECIPROCAL_BITS - (the best's bits & EXPONENT_BITS).
EXPONENT_BITS = 0x7F800000
RECIPROCAL_BITS = 0x7F000000
SMALLEST_SCORE = 1e-30  # A weaker extension never enters the beam.
