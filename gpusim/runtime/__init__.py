"""Kernels and launches, as a host program sees them."""
