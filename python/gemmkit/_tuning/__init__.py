"""What the tuners, `python -m gemmkit` and the benchmarks share."""
