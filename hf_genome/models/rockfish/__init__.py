"""Rockfish, the transformer that calls a base modification from the signal around it."""
