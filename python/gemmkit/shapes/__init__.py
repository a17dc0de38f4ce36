"""Tuning to a program's own products: capture them, and give each its best plan."""

from gemmkit._tuning.shape import Shape
from gemmkit.shapes._controls import capture, load_table, set_online_tuning
from gemmkit.shapes._generate import generate
from gemmkit.shapes._hardware import Hardware, find_hardware
from gemmkit.shapes._predict import Candidate, predict
from gemmkit.shapes._read import read_shapes
from gemmkit.shapes._summary import summary
from gemmkit.shapes._table import TableEntry, merge_tables, read_table
from gemmkit.shapes._tune import tune

__all__ = [
    "Candidate",
    "Hardware",
    "Shape",
    "TableEntry",
    "capture",
    "find_hardware",
    "generate",
    "load_table",
    "merge_tables",
    "predict",
    "read_shapes",
    "read_table",
    "set_online_tuning",
    "summary",
    "tune",
]

# Pickles record this name, which unlike those of the private modules never changes.
for _name in __all__:
    globals()[_name].__module__ = __name__
del _name
