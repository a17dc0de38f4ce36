"""What `gemmkit-shapes predict` and `hardware` do and print."""

import argparse
import csv
import dataclasses
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gemmkit import _native
from gemmkit._files import check_writable, write_atomically
from gemmkit._plan import check_choices
from gemmkit._text import read_pairs, spell
from gemmkit._tuning.display import table
from gemmkit._tuning.hardware import built_in, find_hardware
from gemmkit._tuning.lists.read import read_shapes
from gemmkit._tuning.predict import Candidate, predict
from gemmkit._tuning.shape import Shape
from gemmkit._values import check_choice

VERSION = 1
_PLAN_COLUMNS = (
    *("route", "form", "transposed", "tile_rows", "tile_cols", "kc", "mc", "nc", "depth_step"),
    *("pack_lhs", "pack_rhs", "workers", "tasks"),
)

Rankings = Sequence[tuple[Shape, list[Candidate]]]


def _estimates(shape: Shape, candidate: Candidate) -> dict[str, Any]:
    return {
        "estimated_seconds": float(f"{candidate.seconds:.4g}"),
        "estimated_gflops": float(f"{shape.flops / candidate.seconds / 1e9:.4g}"),
        "same_bits": candidate.same_bits,
    }


def _as_json(rankings: Rankings, hardware: dict[str, Any]) -> str:
    shapes = [
        {
            "shape": shape.fields(),
            "plans": [
                {**_estimates(shape, each), "choices": each.choices, "plan": each.plan}
                for each in candidates
            ],
        }
        for shape, candidates in rankings
    ]
    document = {"gemmkit_predictions": VERSION, "hardware": hardware, "shapes": shapes}
    return json.dumps(document, indent=2) + "\n"


def _as_csv(rankings: Rankings) -> str:
    stated = {name for shape, _ in rankings for name in shape.fields()}
    names = [field.name for field in dataclasses.fields(Shape) if field.name in stated]
    rows = [
        {
            **{name: getattr(shape, name) for name in names},
            "rank": rank,
            **_estimates(shape, candidate),
            **{name: candidate.plan[name] for name in _PLAN_COLUMNS},
            "choices": spell(candidate.choices),
        }
        for shape, candidates in rankings
        for rank, candidate in enumerate(candidates, 1)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([int(x) if isinstance(x, bool) else x for x in row.values()] for row in rows)
    return text.getvalue()


def _restriction(words: Sequence[str]) -> dict[str, Any]:
    """The `routes` and `fixed` of `predict`, from words like route=gemv,skinny and workers=4."""
    texts: dict[str, str] = {}
    for name, text in read_pairs(" ".join(words).lower()):
        check_choice("A choice of --only", name, _native.FORCED_FIELDS)
        if name in texts:
            raise ValueError(f"--only gives {name} twice.")
        if name not in ("route", "form") and not (text.isascii() and text.isdigit()):
            raise ValueError(f"--only needs {name}= and a whole number, not {text!r:.40}.")
        texts[name] = text
    routes = texts.pop("route").split(",") if "route" in texts else None
    fixed = {name: text if name == "form" else int(text) for name, text in texts.items()}
    check_choices(fixed)
    return {"routes": routes, "fixed": fixed}


def _check_output(out: Path, inputs: Sequence[str]) -> None:
    check_writable(out)
    if out.exists() and any(Path(path).exists() and out.samefile(path) for path in inputs):
        raise ValueError(f"cannot write {out}: it is one of the inputs.")
    if out.exists():
        with out.open("rb") as file:
            start = file.read(1000)
        if start.strip() and b"estimated_seconds" not in start and b"_predictions" not in start:
            raise ValueError(f"{out} holds something other than predictions, and is left as it is.")


def run_predict(args: argparse.Namespace) -> None:
    restriction = _restriction(args.only)
    if args.out:
        _check_output(args.out, [*args.files, *filter(None, [args.hardware])])
    shapes = read_shapes(*args.files)
    if args.threads:
        shapes = list(dict.fromkeys(dataclasses.replace(x, threads=args.threads) for x in shapes))
    hardware = None if args.hardware is None else find_hardware(args.hardware)
    options = {"top": args.top, "hardware": hardware, "same_bits": args.same_bits, **restriction}
    rankings = [(shape, predict(shape, **options)) for shape in shapes]
    if not any(candidates for _, candidates in rankings):
        raise ValueError("no plan of any of these shapes meets the restrictions.")
    for shape, candidates in rankings:
        if not candidates:
            print(f"gemmkit-shapes: no plan of {shape} meets the restrictions.", file=sys.stderr)

    is_json = args.out and args.out.suffix.lower() == ".json"
    if args.format == "json" or (is_json and not args.format):
        text = _as_json(rankings, vars(hardware) if hardware else _native.planner_hardware())
    else:
        text = _as_csv(rankings)
    if args.out:
        write_atomically(args.out, text)
    else:
        sys.stdout.write(text)


def run_hardware(args: argparse.Namespace) -> None:
    if args.list:
        rows = [(name, x.cores, f"{x.ghz:g}", x.isa) for name, x in built_in().items()]
        print(table(("name", "cores", "GHz", "ISA"), rows))
    else:
        sys.stdout.write(find_hardware(args.name).to_json())
