"""Histograms as the rows of a table."""

from typing import Any

import numpy as np

IDENTITY_EDGES = np.arange(201) / 200


def histogram_rows(edges: np.ndarray, trim: bool = True, **columns: np.ndarray) -> list[dict[str, Any]]:
    """A row for each bin. `trim` leaves out the bins at either end where the first column is 0."""
    filled = np.flatnonzero(next(iter(columns.values())))
    if not len(filled):
        return []
    return [
        {"from": edges[at].item(), "to": edges[at + 1].item()}
        | {name: column[at].item() for name, column in columns.items()}
        for at in (range(filled[0], filled[-1] + 1) if trim else range(len(edges) - 1))
    ]
