"""The sweep that fits the knobs to a machine."""
