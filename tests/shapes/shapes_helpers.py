"""What the tests of logs, tables and tuning share."""

import ctypes
import random

import gemmkit
from gemmkit import _native
from gemmkit._dtypes import BYTES, FLOATS
from gemmkit._tuning.commands.shapes import main
from gemmkit._tuning.operands import can_be_planned
from gemmkit.shapes import Shape

ROW_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p)


def table_text(*lines):
    machine = [f"cpu {_native.cpu_name()}", f"isa {gemmkit.info()['isa']}"]
    return "\n".join(["gemmkit-table 2", *machine, *lines, "end", ""])


def write_table(folder, *lines, name="t.table"):
    """Its first entry is on line 4."""
    (folder / name).write_text(table_text(*lines))
    return folder / name


def command(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return (status, *capsys.readouterr())


def random_shapes(count, seed, sizes=(1, 1, 2, 5, 16, 33, 70)):
    """Every field takes part."""
    pick = random.Random(seed).choice
    shapes = []
    while len(shapes) < count:
        m, n, k = (pick(sizes) for _ in range(3))
        a = pick(FLOATS + BYTES + ("int32", "bool", "uint64"))
        fields = {
            "dtype_a": a,
            "dtype_b": pick([a, a, a, pick(FLOATS + BYTES)]),
            "dtype_c": pick([a, a, "float32", "int32"]),
            "layout": pick("ttnps") + pick("ttnps") + pick("ttns"),
            "threads": pick([1, 2, 5]),
        }
        extras = {
            "batch_count": pick([2, 3]),
            "broadcast": pick("ab"),
            **{f"ld{name}": max(sizes) + pick([0, 1, 58]) for name in "abc"},
            **dict.fromkeys(("beta", "residual", "strict", "mapped"), True),
            "bias": pick(["col", "row"]),
            "activation": pick(_native.ACTIVATIONS),
        }
        fields |= {name: value for name, value in extras.items() if pick(range(4)) == 0}
        if a in BYTES and pick([0, 1]):
            fields |= {
                "scale": pick(["one", "col", "row", "both"]),
                "zero_points": pick(["", "a", "ab"]),
            }
            fields["zero_point_vectors"] = pick(["", "", "a", "b", "ab"])
        if (fields["layout"][1], fields["dtype_b"]) == ("p", "float32") and pick([0, 1]):
            fields |= {"bits": pick([4, 8]), "group": pick([8, 32])}
            fields |= {"offsets": pick([False, True]), "activations": pick(["", "int8"])}
        if fields["layout"][:2] in ("tn", "nt") and pick([0, 1]):
            n, fields["symmetric"], fields["ldb"] = m, True, fields.get("lda", 0)
        try:
            shape = Shape(m, n, k, **fields)
        except ValueError:
            continue
        shapes += [shape] * can_be_planned(shape)
    return shapes
