"""The kernels that csrc/generated/loops.h can make for a product, and those worth a try."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import gemmkit
from gemmkit import _native
from gemmkit._plan import Plan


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


def vocabulary() -> Vocabulary:
    """The one that this process's floating-point kernels use."""
    isa = gemmkit.info()["isa"].replace("avxvnni", "avx2")
    return next(known for known in _VOCABULARIES if isa.startswith(known.name))


class TileSize(NamedTuple):
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{self.rows}x{self.cols}"


class Variant(NamedTuple):
    """One point of a search space. docs/shapes-generate.md describes the fields."""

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
        self._target, self._registers = target, target.registers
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

    def default_axes(self) -> Axes:
        """A lean space, with the likeliest value of each axis first."""
        p = self.signature
        tiles = self._best_tiles()
        has_strips = p.m > tiles[0].rows
        a_bytes, b_bytes = p.m * p.k * _BYTES[p.a_type], p.k * p.n * _BYTES[p.b_type]
        c_bytes = p.m * p.n * _BYTES[p.c_type]
        caches = gemmkit.info()["caches"]
        l1, l2 = caches["l1d"] or 32 << 10, caches["l2"] or 512 << 10
        tiles_in_l2 = max(1, l2 // 4 // (p.kc * tiles[0].cols * self._size))
        widest = min(tiles_in_l2, math.ceil(p.n / tiles[0].cols)) if has_strips else 1
        # A large C is best written in rows of several lines.
        blocks = (min(4, widest), 1) if c_bytes > l2 // 2 else (1, min(4, widest))
        repays_packing = self._transposes_b or (has_strips and b_bytes > l1 // 8)
        tile_bytes = _round_up(tiles[0].cols * p.b_col, 64)
        # With one strip, B in place is best fetched a tile ahead, and a panel some steps ahead.
        distances = (4096,) if p.panel_width else (512,) if self._dots else (tile_bytes,)
        axes: dict[str, tuple[Value, ...]] = {
            "tile": tiles,
            "pack_a": (1,) if self._must_pack_a else (0, 1) if p.a_col != self._size else (0,),
            "pack_b": (1,) if self._must_pack_b else (0, 1) if repays_packing else (0,),
            "block": (*blocks, widest),
            "unroll": (1, 2) if self._dots else (4, 1, min(p.kc, 32) if p.kc <= 32 else 8),
            "prefetch_a": (0, 1) if has_strips and a_bytes > l2 // 2 else (0,),
            "prefetch_b": (0, *distances) if b_bytes > l1 and 0 < distances[0] <= 4096 else (0,),
            "prefetch_c": (0, 1) if c_bytes > l1 else (0,),
        }
        return {
            axis: tuple(x for x in dict.fromkeys(values) if not self.objection(axis, x))
            for axis, values in axes.items()
        }

    def _best_tiles(self) -> tuple[TileSize, ...]:
        """The best few widths at their best heights; a tall one also at a modest height.

        The native model cannot rank them: it knows only the built-in tiles, which are smaller.
        """
        p, registers = self.signature, self._registers
        columns = []
        # Each column of a dot tile is a stream of its own.
        for units in range(1, min(math.ceil(p.n / self._unit), 2 if self._dots else 8) + 1):
            cols = units * self._unit
            room = (registers - 1) // (cols + 1) if self._dots else (registers - 1 - units) // units
            tiles = [TileSize(rows, cols) for rows in range(1, min(room, p.m, 16) + 1)]
            if tiles and not self._objection_to_tile(tiles[0]):
                columns.append(tiles)
        best = [min(tiles, key=self._cycles) for tiles in columns]
        modest = [min(tiles[:_MODEST_ROWS], key=self._cycles) for tiles in columns]
        chosen = sorted(dict.fromkeys(best + modest), key=self._cycles)[:3]
        if self._transposes_b and best[0] not in chosen:
            chosen.append(best[0])
        if p.n <= self._min_unit < self._unit:
            chosen.insert(0, TileSize(best[0].rows, self._min_unit))
        return tuple(chosen)

    def _cycles(self, tile: TileSize) -> float:
        """Of one step of k over all of C, with two loads and two 4-cycle multiply-adds a cycle."""
        p, total = self.signature, 0.0
        for rows, strips in _parts(p.m, tile.rows):
            for cols, count in _parts(p.n, tile.cols):
                vectors = cols if self._dots else math.ceil(cols / self._lanes)
                sums, loads = rows * vectors, rows + vectors
                total += strips * count * (max(sums / 2, loads / 2, 4) + loads / 8)
        return total


def _round_up(x: int, step: int) -> int:
    return -(-x // step) * step


def _parts(size: int, whole: int) -> list[tuple[int, int]]:
    """The extent and the number of the whole tiles along a side, and of the remainder."""
    return [(whole, size // whole), (size % whole, int(size % whole > 0))]
