"""Tuning to a program's own products: capture them, and give each its best plan."""

from gemmkit._tuning.hardware import Hardware, find_hardware
from gemmkit._tuning.kernels.generate import generate
from gemmkit._tuning.lists.read import read_shapes
from gemmkit._tuning.lists.summary import summary
from gemmkit._tuning.predict import Candidate, predict
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.tables.controls import capture, load_table, set_online_tuning
from gemmkit._tuning.tables.table import TableEntry, merge_tables, read_table
from gemmkit._tuning.tables.tune import tune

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
