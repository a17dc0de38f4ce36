"""A stack of packed matrices in a tensor, and the four operators that read and write it.

The tensor has an axis for the matrices, one for the panels of each, and one along a panel. The
operators are registered with PyTorch, so that `export` and `compile` can put them in a graph.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

import gemmkit
from gemmkit import _native
from gemmkit.torch._engine import Tensor, capsule, threads
from gemmkit.torch._invariant import is_invariant

_MACHINE = zlib.crc32(f"{gemmkit.__version__} {gemmkit.info()['isa']}".encode())


class PanelLayout(NamedTuple):
    """All are integers, which is how an operator takes them."""

    count: int  # type: ignore[assignment]
    depth: int  # Each matrix is the (depth, width) right operand of a product.
    width: int
    is_transposed: int  # Whether the weight holds it as (width, depth), as nn.Linear does.
    bits: int  # 0 unless it is quantised.
    group: int
    quantizes_lhs: int
    machine: int = _MACHINE

    @property
    def format(self) -> tuple[int, ...]:
        if self.machine != _MACHINE:
            raise RuntimeError(
                "This graph holds weights that were packed for another kind of CPU or another "
                "version of gemmkit. Export it again here."
            )
        return self[4:7]

    @property
    def numel(self) -> int:
        return self.count * self.depth * self.width

    def matrices(self, flat: Tensor) -> Tensor:
        """View a weight's values as (count, depth, width)."""
        if self.is_transposed:
            return flat.view(self.count, self.width, self.depth).mT
        return flat.view(self.count, self.depth, self.width)

    def panel_shape(self, panels: Tensor) -> tuple[int, int]:
        """Return the columns that a panel holds, and its length."""
        return _native.torch_panel_shape(capsule(panels), self.format, self.depth)


def _new_panels(layout: PanelLayout, dtype: Any) -> Tensor:
    """Codes pass for float32, since `export` makes a Parameter of the panels."""
    kind = torch.empty(0, dtype=torch.float32 if layout.bits else dtype, device="cpu")
    columns, length = layout.panel_shape(kind)
    return kind.new_empty((layout.count, -(-layout.width // columns), length))


def _pack_into(panels: Tensor, layout: PanelLayout, values: Tensor, scales: Tensor = None) -> None:
    factors = None if scales is None else capsule(scales)
    _native.torch_pack(capsule(panels), layout.format, layout.depth, capsule(values), factors)


def _unpack_into(
    panels: Tensor, layout: PanelLayout, values: Tensor, scales: Tensor = None
) -> None:
    factors = None if scales is None else capsule(scales)
    _native.torch_unpack(capsule(panels), layout.format, layout.depth, capsule(values), factors)


def _quantize(matrix: Tensor, layout: PanelLayout) -> tuple[Tensor, Tensor]:
    values = matrix.detach().float().numpy()
    parts = gemmkit.quantize(values, bits=layout.bits, group=layout.group)._parts()
    return torch.from_numpy(parts["codes"]), torch.from_numpy(parts["scales"])


def codes_and_scales(panels: Tensor, layout: PanelLayout) -> tuple[Tensor, Tensor]:
    """Return them as `Quantized` stores them, which suits any CPU, for each matrix."""
    rows, groups = -(-layout.depth * layout.bits // 8), -(-layout.depth // layout.group)
    codes = panels.new_empty((layout.count, rows, layout.width), dtype=torch.int8)
    scales = panels.new_empty((layout.count, groups, layout.width))
    for index in range(layout.count):
        _unpack_into(panels[index], layout, codes[index], scales[index])
    return codes, scales


def pack_codes(codes: Tensor, scales: Tensor, layout: PanelLayout) -> Tensor:
    panels = _new_panels(layout, torch.float32)
    for matrix, its_codes, its_scales in zip(panels, codes, scales, strict=True):
        _pack_into(matrix, layout, its_codes, its_scales)
    return panels


def pack(flat: Tensor, layout: PanelLayout) -> Tensor:
    panels = _new_panels(layout, flat.dtype)
    for target, matrix in zip(panels, layout.matrices(flat), strict=True):
        _pack_into(target, layout, *(_quantize(matrix, layout) if layout.bits else (matrix,)))
    return panels


def unpack(panels: Tensor, layout: PanelLayout, dtype: Any) -> Tensor:
    """Return the weight's values as a vector."""
    flat = _new_values(panels, layout, panels.dtype)
    for source, matrix in zip(panels, layout.matrices(flat), strict=True):
        _unpack_into(source, layout, matrix)
    return flat.to(dtype)


def _new_values(panels: Tensor, layout: PanelLayout, dtype: Any) -> Tensor:
    return panels.new_empty(layout.numel, dtype=dtype)


def repack(panels: Tensor, layout: PanelLayout, flat: Tensor) -> Tensor:
    """Return the panels of new values. A quantised group that has not changed keeps its codes."""
    if not layout.bits:
        return pack(flat.to(panels.dtype), layout)
    matrices = layout.matrices(flat)
    differs = matrices != layout.matrices(unpack(panels, layout, flat.dtype))
    differs = torch.nn.functional.pad(differs, (0, 0, 0, -layout.depth % layout.group))
    changed_groups = differs.unflatten(1, (-1, layout.group)).any(2)
    stored = codes_and_scales(panels, layout)
    for matrix, changed, codes, scales in zip(matrices, changed_groups, *stored, strict=True):
        columns = changed.any(0).nonzero().view(-1)
        new_codes, new_scales = _quantize(matrix[:, columns], layout)
        groups = changed[:, columns]
        rows = groups.repeat_interleave(layout.group * layout.bits // 8, 0)[: len(codes)]
        codes[:, columns] = torch.where(rows, new_codes, codes[:, columns])
        scales[:, columns] = torch.where(groups, new_scales, scales[:, columns])
    return pack_codes(*stored, layout)


def multiply(
    panels: Tensor, layout: PanelLayout, part: Sequence[int], x: Tensor, bias: Tensor
) -> Tensor:
    """Multiply the matrix `x` by `part`: the index of a matrix, a first column and a width."""
    index, first, width = part
    matrix = panels[index]
    if width < layout.width:
        columns, _ = layout.panel_shape(panels)
        matrix = matrix[first // columns : -(-(first + width) // columns)]
        if spare := first % columns:
            addend = None if bias is None else torch.nn.functional.pad(bias, (spare, 0))
            wider = multiply(panels, layout, (index, first - spare, width + spare), x, addend)
            return wider[:, spare:].contiguous()
    out = x.new_empty((x.shape[0], width))
    addend = None if bias is None else capsule(bias)
    operands = capsule(x), capsule(matrix), capsule(out), addend, layout.format
    if not _native.torch_multiply(threads(), is_invariant(), *operands):
        raise ValueError("The tensors do not fit the packed weight.")
    return out


def look_up(panels: Tensor, layout: PanelLayout, indices: Tensor, dtype: Any) -> Tensor:
    """Return columns of the only matrix as rows: an embedding."""
    columns = indices.flatten().to(torch.int64, copy=True)  # No other thread can change a copy.
    out = panels.new_empty((len(columns), layout.depth))
    _native.torch_look_up(
        capsule(panels[0]), layout.format, layout.width, capsule(columns), capsule(out)
    )
    return out.to(dtype).view(*indices.shape, layout.depth)


_library = torch.library.Library("gemmkit", "DEF")


def _define(function: Callable[..., Tensor], more: str, fake: Callable[..., Tensor]) -> None:
    name = function.__name__
    _library.define(f"{name}(Tensor panels, int[] layout, {more}) -> Tensor")
    _library.impl(name, lambda x, layout, *rest: function(x, PanelLayout(*layout), *rest), "CPU")
    torch.library.register_fake(
        f"gemmkit::{name}",
        lambda x, layout, *rest: fake(x, PanelLayout(*layout), *rest),
        lib=_library,
    )


_define(unpack, "ScalarType dtype", _new_values)
_define(repack, "Tensor flat", lambda panels, layout, flat: torch.empty_like(panels))
_define(
    multiply,
    "int[] part, Tensor x, Tensor? bias",
    lambda panels, layout, part, x, bias: x.new_empty((x.shape[0], part[2])),
)
_define(
    look_up,
    "Tensor indices, ScalarType dtype",
    lambda panels, layout, indices, dtype: panels.new_empty(
        (*indices.shape, layout.depth), dtype=dtype
    ),
)
