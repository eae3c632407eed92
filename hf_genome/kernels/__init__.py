"""Compute kernels. Each has one entry point that picks its implementation by device."""
