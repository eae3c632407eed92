"""Sequences with planted motifs, for fine-tuning."""

import numpy as np

from tests.models.dnabert.networks import random_dna

MOTIFS = "GATAAGGATAAG", "CCGCGTCCGCGT"


def planted(count, seed=0, lengths=(30,)):
    """Each is its bases, and for each motif its start or None. Each motif has a half of the sequence."""
    random, rows = np.random.default_rng(seed), []
    for row in range(count):
        bases = random_dna(random.choice(lengths), [seed, row])
        half, starts = len(bases) // 2, []
        for number, motif in enumerate(MOTIFS):
            start = number * half + int(random.integers(half - len(motif) + 1))
            starts.append(start if random.random() < 0.5 else None)
            if starts[-1] is not None:
                bases = bases[:start] + motif + bases[start + len(motif) :]
        rows.append((bases, *starts))
    return rows


def track(bases, first, _):
    return "".join("01"[first is not None and 0 <= at - first < len(MOTIFS[0])] for at in range(len(bases)))


# By task, the label columns and what fills them.
LABELS = {
    "binary": ("label", lambda _, first, __: "unbound" if first is None else "bound"),
    "multi-class": ("label", lambda _, a, b: (a is not None) + 2 * (b is not None)),
    "multi-label": (
        "gata,cg",
        lambda _, first, second: f"{int(first is not None)},{int(second is not None)}",
    ),
    "regression": ("high,low", lambda _, a, b: f"{500.5 + 100 * (a is not None)},{-0.01 * (b is not None)}"),
    "per-base": ("label", track),
}


def write_table(path, kind, rows):
    headings, label = LABELS[kind]
    path.write_text(f"sequence,{headings}\n" + "".join(f"{row[0]},{label(*row)}\n" for row in rows))
    return path
