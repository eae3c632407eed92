"""What the CPU kernels share."""
