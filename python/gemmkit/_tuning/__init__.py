"""All that is behind `gemmkit.shapes`, the tuning commands, and the timings of bench/."""
