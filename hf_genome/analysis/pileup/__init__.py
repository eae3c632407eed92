"""Counts modification calls at each position of the reference.

`records` chooses the records that count. `projection` gives each a one-byte label (see `labels`) for every
reference position that it covers. `tiles` gathers labels by stretch of the reference, and counts them.
"""
