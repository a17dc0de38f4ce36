"""Kernels that are compiled for one shape."""
