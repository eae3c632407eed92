"""DNABERT: BERT on overlapping k-mers."""
