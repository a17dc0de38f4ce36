"""What `python -m gemmkit`, the tuners and the benchmarks share."""
