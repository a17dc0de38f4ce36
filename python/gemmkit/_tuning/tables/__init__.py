"""Tuning tables: a plan for each shape."""
