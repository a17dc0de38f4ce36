"""The faults that plant_faults.py plants."""

from typing import NamedTuple


class Fault(NamedTuple):
    area: str
    name: str
    file: str
    right: str  # It occurs once in the file.
    wrong: str
    units: str = ""  # For a header: a pattern for the sources that get the fault.


FLOAT64, COMPLEX, INT8, QUANTIZED = (
    f"isa/avx2/{family}.cpp" for family in ("float64", "complex", "int8", "quantized")
)

# fmt: off
FAULTS = [
    Fault("kernel", "an edge mask is off by one", "csrc/simd/avx2.h",
          "(mask_window + 8)", "(mask_window + 7)", FLOAT64),
    Fault("kernel", "the last vector of C is read whole", "csrc/kernel/tile.h",
          "is_whole(lanes) ? S::load(p) : S::load(p, lanes)", "S::load(p)", FLOAT64),
    Fault("kernel", "spare lanes multiply by zero", "csrc/simd/vector.h",
          "fill = Zero ?", "fill = true ?", FLOAT64),
    Fault("kernel", "conjugating both factors loses a sign", "csrc/kernel/complex_family.h",
          "-a_sign * b_sign, a_sign", "-min(a_sign, b_sign), a_sign", COMPLEX),
    Fault("kernel", "a negative tie rounds away from zero", "csrc/kernel/finish.h",
          "((fraction == -0.5f) & odd)", "(fraction == -0.5f)", INT8),
    Fault("kernel", "a chunk that starts inside a group takes a whole one",
          "csrc/kernel/quantized_family.h",
          "first ? run.first_group : run.group", "run.group", QUANTIZED),
    Fault("route", "beta is applied twice", "csrc/route/subproblem.h",
          "    whole.beta = {1};\n", "", "csrc/route/*.cpp"),
    Fault("route", "beta = 0 reads C in the smallest products", "csrc/engine/engine.cpp",
          "p.beta.is_zero() ? Matrix{} : p.c", "p.c"),
    Fault("route", "a split sum loses a minus zero", "csrc/route/subproblem.h",
          "{0}, -0.0,", "{0}, 0.0,", "csrc/route/*.cpp"),
    Fault("route", "a tile on the diagonal is stored whole", "csrc/route/triangle.h",
          "tile_at(rows.begin + 1)", "tile_at(rows.begin + 2)", "csrc/route/*.cpp"),
    Fault("packing", "a row's tail is read whole", "csrc/kernel/pack.h",
          "load<Source>(from + whole * spacing, tail)", "load<Source>(from + whole * spacing)",
          FLOAT64),
    Fault("packing", "a stride wraps at 32 bits", "csrc/kernel/pack.h",
          "++i, from += source.row_stride", "++i, from += int32_t(source.row_stride)", FLOAT64),
    Fault("packing", "a prepacked A is read across the end of a panel", "csrc/route/packing.cpp",
          "packed.panel_width - row % packed.panel_width", "packed.panel_width"),
    Fault("packing", "prepacking restarts k after its first piece", "csrc/engine/prepack.cpp",
          "source.from(piece.k, piece.col)", "source.from(0, piece.col)"),
    Fault("packing", "prepacking forgets the columns after its first piece",
          "csrc/engine/prepack.cpp",
          "col < packed.width; col += max_width", "col < 1; col += max_width"),
    Fault("planner", "transposing keeps the zero points", "csrc/problem/job.cpp",
          "swap(a_zero_point, b_zero_point);", ""),
    Fault("planner", "a stack is folded across a bias for each row", "csrc/problem/job.cpp",
          "(e.*matrix).data && !continues(e.*matrix, 0)", "matrix == nullptr"),
    Fault("planner", "stack axes merge whatever the residual's strides", "csrc/problem/job.cpp",
          "follows(inner.residual, inner.size, axis.residual)", "true"),
    Fault("planner", "scratch lacks the last panel of B", "csrc/plan/scratch.cpp",
          "ceil_div(s.nc, s.tile_cols)));", "(s.nc - 1) / s.tile_cols));"),
    Fault("planner", "the chunks of a sum depend on the threads", "csrc/plan/planner.cpp",
          "  share_out(*strategy,",
          "  plan.schedule.depth_step = plan.arithmetic.kc += 8 * (settings.threads > 4);\n"
          "  share_out(*strategy,"),
    Fault("validation", "the overlap check drops B", "csrc/bindings/common/product.cpp",
          "!is_safe(arg::a) || !is_safe(arg::b)", "!is_safe(arg::a)"),
    Fault("validation", "the overlap check drops the scale", "csrc/bindings/common/product.cpp",
          " && is_safe(arg::scale)", ""),
    Fault("validation", "a plain matmul may overwrite B", "csrc/bindings/common/plain_matmul.cpp",
          " && !written.meets(read_b)", ""),
    Fault("validation", "rows of C may overlap by one byte", "csrc/engine/check.cpp",
          "step < inner_span", "step + 1 < inner_span"),
    Fault("validation", "interleaved operands may overlap by one byte", "csrc/engine/check.cpp",
          "first.length <= gap", "first.length <= gap + 1"),
    Fault("validation", "the C API lets a workspace overlap an input", "csrc/capi/request.cpp",
          "input.extent.meets(scratch) ||", ""),
    Fault("validation", "only C's first axis is searched for shared elements",
          "python/gemmkit/_memory.py", "        array = array[0, ...]\n", "        break\n"),
]
# fmt: on
