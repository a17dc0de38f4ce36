"""The kernels that csrc/generated/loops.h can make for a product."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import gemmkit
from gemmkit import _native
from gemmkit._plan import Plan
from gemmkit._tuning.predict import Choices


@dataclass(frozen=True)
class Vocabulary:
    """A header of csrc/simd, and the flags that cmake/engine.cmake gives it."""

    name: str
    vector_bytes: int
    registers: int
    flags: tuple[str, ...] = ()

    @property
    def has_halves(self) -> bool:
        """Whether csrc/generated/half_avx512.h gives it vectors of half its width too."""
        return self.name == "avx512"

    @property
    def header(self) -> str:
        return "generated/half_avx512.h" if self.has_halves else f"simd/{self.name}.h"


_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_VOCABULARIES = (
    Vocabulary("avx512", 64, 32, (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl")),
    Vocabulary("avx2", 32, 16, _AVX2),
    Vocabulary("neon", 16, 32, ("-fno-schedule-insns",)),
    Vocabulary("scalar", 16, 16),
)
# By position in DType, whose first two are also those of Family.
_BYTES = (4, 8, 2, 2)
_DOT_COLS = 4
_MODEST_ROWS = 8
_MAX_ROWS = 16


def vocabulary() -> Vocabulary:
    """The one that this process's floating-point kernels use."""
    isa = gemmkit.info()["isa"].replace("avxvnni", "avx2").replace("sme", "neon")
    return next(known for known in _VOCABULARIES if isa.startswith(known.name))


class TileSize(NamedTuple):
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols}"


class Variant(NamedTuple):
    """One point of a search space. docs/shapes-files.md describes the fields."""

    tile: TileSize
    pack_a: int
    pack_b: int
    block: int
    unroll: int
    prefetch_a: int
    prefetch_b: int
    prefetch_c: int

    def __str__(self) -> str:
        return " ".join(f"{name}={x}" for name, x in self._asdict().items() if x)


Value = TileSize | int
Axes = Mapping[str, tuple[Value, ...]]


def signature_of(plan: Plan) -> SimpleNamespace:
    """The fields of its kernel's native `Signature`. Raise ValueError if it can have no kernel."""
    fields = _native.kernel_signature(plan)
    if isinstance(fields, str):
        raise ValueError(fields)
    return SimpleNamespace(**fields)


class Template:
    """The rules by which the variants of one signature are made on one instruction set."""

    def __init__(self, signature: SimpleNamespace, target: Vocabulary) -> None:
        self.signature = p = signature
        self._target = target
        self._registers = target.registers
        self._size = _BYTES[p.family]
        self._lanes = target.vector_bytes // self._size
        self._dots = _native.FORMS[p.form] == "dot"
        self._unit = _DOT_COLS if self._dots else self._lanes
        self._min_unit = self._unit // 2 if target.has_halves and not self._dots else self._unit
        self._must_pack_a = p.a_type != p.family or (self._dots and p.a_col != self._size)
        has_rows = self._dots or p.b_col == _BYTES[p.b_type]
        # In registers, which takes a tile of one vector.
        self._transposes_b = not has_rows and (p.b_type, p.b_row) == (p.family, self._size)
        self._must_pack_b = not has_rows and not self._transposes_b

    def objection(self, axis: str, value: Value) -> str | None:
        """Why no kernel can have this value, if so."""
        if isinstance(value, TileSize):
            return self._objection_to_tile(value)
        if axis == "pack_a" and not value and self._must_pack_a:
            return "this A can only be read from a packed copy"
        if axis == "pack_b" and not value and self._must_pack_b:
            return "this B can only be read from a packed copy"
        if axis == "pack_b" and value and self._dots:
            return "the dot form reads B in place"
        return None

    def _objection_to_tile(self, tile: TileSize) -> str | None:
        if tile.cols % self._min_unit:
            return f"its columns must be a multiple of {self._min_unit}"
        if self.signature.panel_width % tile.cols:
            return f"its columns must divide {self.signature.panel_width}, the prepacked panel's"
        sums = tile.rows * tile.cols // (1 if self._dots else self._unit_of(tile))
        if sums >= self._registers:
            return f"its sums need {sums} registers, and there is room for {self._registers - 1}"
        return None

    def _unit_of(self, tile: TileSize) -> int:
        return self._min_unit if tile.cols % self._unit else self._unit

    def simplified(self, variant: Variant) -> Variant:
        """One spelling for all the variants that would compile to the same loops."""
        p = self.signature
        unit = self._unit_of(variant.tile)
        widest = variant.tile.cols if p.panel_width else _round_up(p.n, unit)
        tile = TileSize(min(variant.tile.rows, p.m), min(variant.tile.cols, widest))
        steps = max(1, p.kc // self._lanes) if self._dots else p.kc
        has_strips = p.m > tile.rows
        if self._transposes_b and tile.cols > self._unit_of(tile):
            variant = variant._replace(pack_b=1)
        elif self._transposes_b and not variant.pack_b:
            variant = variant._replace(unroll=1, prefetch_a=0, prefetch_b=0)
        return variant._replace(
            tile=tile,
            block=min(variant.block, math.ceil(p.n / tile.cols)) if has_strips else 1,
            unroll=min(variant.unroll, steps),
            prefetch_a=variant.prefetch_a * (has_strips and not variant.pack_a and not self._dots),
            prefetch_c=variant.prefetch_c * (not self._dots),
        )

    def source(self, variant: Variant) -> str:
        """The C++ type whose `kernel` is this variant."""
        constants = ", ".join(map(str, vars(self.signature).values()))
        unit = self._unit_of(variant.tile)
        isa = f"{self._target.name}::{'Isa' if unit == self._unit else 'HalfIsa'}"
        choices = {
            "tile_rows": variant.tile.rows,
            "tile_vectors": variant.tile.cols // unit,
            **dict(zip(Variant._fields[1:], variant[1:], strict=True)),
        }
        point = ", ".join(f".{name} = {x}" for name, x in choices.items())
        return f"Generated<{isa}, Signature{{{constants}}}, Variant{{{point}}}>"

    def tiles(self) -> list[TileSize]:
        """Of each width that fits the registers: the tallest tile, and one of a modest height.

        Their heights cut the rows evenly, so that no short tile is left over.
        """
        p = self.signature
        widths = range(self._unit, _round_up(p.n, self._unit) + 1, self._unit)
        # Each column of a dot tile is a stream of its own.
        columns = [self._min_unit] if p.n <= self._min_unit else widths[: 2 if self._dots else 8]
        tiles = []
        for cols in columns:
            vectors = math.ceil(cols / self._unit)
            spare = self._registers - 1
            room = spare // (cols + 1) if self._dots else (spare - vectors) // vectors
            for most in (min(room, _MAX_ROWS), min(room, _MODEST_ROWS)) if room > 0 else ():
                tiles.append(TileSize(math.ceil(p.m / math.ceil(p.m / most)), cols))
        return [tile for tile in dict.fromkeys(tiles) if not self._objection_to_tile(tile)]

    def options(self, tile: TileSize) -> dict[str, dict[Value, Choices | None]]:
        """The values of the other settings, with the choices that do the same in a built-in plan.

        None stands for a value that no plan has, and so no estimate.
        """
        p = self.signature
        has_strips = p.m > tile.rows
        tiles = math.ceil(p.n / tile.cols) if has_strips else 1
        # B in place is fetched a tile ahead, and a panel some steps ahead.
        tile_bytes = min(_round_up(tile.cols * abs(p.b_col), 64), 4096)
        distance = 4096 if p.panel_width else 512 if self._dots else tile_bytes
        has_a_rows = p.a_col == self._size and not self._must_pack_a
        options: dict[str, dict[Value, Choices | None]] = {
            "pack_a": {x: {"pack_lhs": x} for x in ((0,) if has_a_rows else (0, 1))},
            "pack_b": {x: {"pack_rhs": x} for x in (0, 1)},
            "block": {
                min(x, tiles): {"sweep_down": int(x == 1), "nc": x * tile.cols} for x in (16, 4, 1)
            },
            "unroll": dict.fromkeys((1, 2) if self._dots else (4, 1, p.kc if p.kc <= 32 else 8)),
            "prefetch_a": {x: {"prefetch_lhs": x} for x in range(1 + has_strips)},
            "prefetch_b": {x: {"rhs_lookahead": x} for x in (0, distance)},
            "prefetch_c": {x: {"prefetch_c": x} for x in (0, 1)},
        }
        return {
            axis: {x: choices for x, choices in values.items() if not self.objection(axis, x)}
            for axis, values in options.items()
        }


def _round_up(x: int, step: int) -> int:
    return -(-x // step) * step
