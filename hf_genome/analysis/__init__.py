"""Measurements of runs and of calls."""
