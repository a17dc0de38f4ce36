// Arm's Scalable Matrix Extension: a row of tiles, summed in streaming mode.
//
// All of that mode is one block of assembly. So no compiler is told of SME or SVE, and none can put
// an SVE instruction outside the mode, where Apple's cores lack them. Only the assembler must know
// SME, and nothing is needed from the compiler's run-time library.
#pragma once

#include "core/matrix_unit.h"

#ifdef __clang__
#define GEMMKIT_SME_EXTENSIONS ".arch_extension sme\n.arch_extension sme-f64f64\n"
#else
#define GEMMKIT_SME_EXTENSIONS ".arch_extension sme\n.arch_extension sme-f64\n"
#endif

// clang-format off
// Runs `load` and `multiply` for each k of a tile, and then `store` for each row of its squares.
// Within a tile, x9 is the offset along the panels in elements, w12 the row of a square and x13 and
// x14 that row's address in the upper and the lower squares. Entering and leaving the mode zeroes
// every vector register and sets every floating-point flag.
#define GEMMKIT_SME_ROW(suffix, load, multiply, store)                                             \
  asm volatile(GEMMKIT_SME_EXTENSIONS                                                              \
      "  mrs x15, fpsr\n"                                                                          \
      "  smstart\n"                                                                                \
      "  whilelt p0." suffix ", xzr, %[side]\n"                                                    \
      "1:zero {za}\n"                                                                              \
      "  add x10, %[b], %[panel]\n"                                                                \
      "  add x11, x10, %[panel]\n"                                                                 \
      "  add x13, x11, %[panel]\n"                                                                 \
      "  mov x9, #0\n"                                                                             \
      "2:\n" load multiply                                                                         \
      "  add x9, x9, %[lanes]\n"                                                                   \
      "  cmp x9, %[length]\n"                                                                      \
      "  b.ne 2b\n"                                                                                \
      "  mov x13, %[sums]\n"                                                                       \
      "  add x14, %[sums], %[lower]\n"                                                             \
      "  mov x9, %[lanes]\n"                                                                       \
      "  add x10, x9, x9\n"                                                                        \
      "  add x11, x10, x9\n"                                                                       \
      "  mov w12, #0\n"                                                                            \
      "3:\n" store                                                                                 \
      "  add x13, x13, %[sums_row]\n"                                                              \
      "  add x14, x14, %[sums_row]\n"                                                              \
      "  add w12, w12, #1\n"                                                                       \
      "  cmp x12, %[side]\n"                                                                       \
      "  b.ne 3b\n"                                                                                \
      "  add %[b], %[b], %[b_next]\n"                                                              \
      "  add %[sums], %[sums], %[sums_next]\n"                                                     \
      "  subs %[count], %[count], #1\n"                                                            \
      "  b.ne 1b\n"                                                                                \
      "  smstop\n"                                                                                 \
      "  msr fpsr, x15\n"                                                                          \
      : [b] "+&r"(run.b), [sums] "+&r"(run.sums), [count] "+&r"(run.count)                         \
      : [a0] "r"(run.a), [a1] "r"(run.a + run.panel), [panel] "r"(run.panel), [side] "r"(side),    \
        [lanes] "r"(lanes), [length] "r"(run.depth * lanes), [sums_row] "r"(run.sums_row),         \
        [lower] "r"(lanes * run.sums_row), [b_next] "r"(col_panels * run.panel),                   \
        [sums_next] "r"(col_panels * unit_panel_bytes)                                             \
      : "cc", "memory", "x9", "x10", "x11", "x12", "x13", "x14", "x15",                            \
        "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",    \
        "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", \
        "v27", "v28", "v29", "v30", "v31")
// clang-format on

namespace gemmkit::sme {
namespace {

struct Unit {
  static constexpr MatrixUnit with_kernels(MatrixUnit unit) {
    unit.float32.multiply = multiply<float>;
    if (unit.float64.row_panels) unit.float64.multiply = multiply<double>;
    unit.has_underflowed = has_underflowed;
    return unit;
  }

 private:
  // A vector of 512 bits takes a whole step of a panel. Shorter ones take it in several passes, and
  // longer ones leave lanes idle. Each thread has its own length, so it is read every time.
  template <class T>
  static void multiply(const UnitRun& run) {
    commit_lazy_save();
    const Index bytes = min(vector_bytes(), unit_panel_bytes), side = bytes / Index{sizeof(T)};
    for (Index i = 0; i < unit_panel_bytes; i += bytes)
      for (Index j = 0; j < unit_panel_bytes; j += bytes) {
        UnitRun pass = run;
        pass.a += i;
        pass.b += j;
        pass.sums += i / Index{sizeof(T)} * run.sums_row + j;
        if constexpr (sizeof(T) == 4)
          multiply_floats(pass, side);
        else
          multiply_doubles(pass, side);
      }
  }

  // These two are never inlined, so that no value of the caller waits in a predicate register.
  [[gnu::noinline]] static void multiply_floats(UnitRun run, Index side) {
    constexpr Index lanes = unit_panel_bytes / 4, col_panels = 2;
    static_assert(sme_outline(true).float32.row_panels == 2);
    static_assert(sme_outline(true).float32.col_panels == col_panels);
    GEMMKIT_SME_ROW("s",
                    "ld1w {z0.s}, p0/z, [%[a0], x9, lsl #2]\n"
                    "ld1w {z1.s}, p0/z, [%[a1], x9, lsl #2]\n"
                    "ld1w {z2.s}, p0/z, [%[b], x9, lsl #2]\n"
                    "ld1w {z3.s}, p0/z, [x10, x9, lsl #2]\n",
                    "fmopa za0.s, p0/m, p0/m, z0.s, z2.s\n"
                    "fmopa za1.s, p0/m, p0/m, z0.s, z3.s\n"
                    "fmopa za2.s, p0/m, p0/m, z1.s, z2.s\n"
                    "fmopa za3.s, p0/m, p0/m, z1.s, z3.s\n",
                    "st1w {za0h.s[w12, 0]}, p0, [x13, xzr, lsl #2]\n"
                    "st1w {za1h.s[w12, 0]}, p0, [x13, x9, lsl #2]\n"
                    "st1w {za2h.s[w12, 0]}, p0, [x14, xzr, lsl #2]\n"
                    "st1w {za3h.s[w12, 0]}, p0, [x14, x9, lsl #2]\n");
  }

  [[gnu::noinline]] static void multiply_doubles(UnitRun run, Index side) {
    constexpr Index lanes = unit_panel_bytes / 8, col_panels = 4;
    static_assert(sme_outline(true).float64.row_panels == 2);
    static_assert(sme_outline(true).float64.col_panels == col_panels);
    GEMMKIT_SME_ROW("d",
                    "ld1d {z0.d}, p0/z, [%[a0], x9, lsl #3]\n"
                    "ld1d {z1.d}, p0/z, [%[a1], x9, lsl #3]\n"
                    "ld1d {z2.d}, p0/z, [%[b], x9, lsl #3]\n"
                    "ld1d {z3.d}, p0/z, [x10, x9, lsl #3]\n"
                    "ld1d {z4.d}, p0/z, [x11, x9, lsl #3]\n"
                    "ld1d {z5.d}, p0/z, [x13, x9, lsl #3]\n",
                    "fmopa za0.d, p0/m, p0/m, z0.d, z2.d\n"
                    "fmopa za1.d, p0/m, p0/m, z0.d, z3.d\n"
                    "fmopa za2.d, p0/m, p0/m, z0.d, z4.d\n"
                    "fmopa za3.d, p0/m, p0/m, z0.d, z5.d\n"
                    "fmopa za4.d, p0/m, p0/m, z1.d, z2.d\n"
                    "fmopa za5.d, p0/m, p0/m, z1.d, z3.d\n"
                    "fmopa za6.d, p0/m, p0/m, z1.d, z4.d\n"
                    "fmopa za7.d, p0/m, p0/m, z1.d, z5.d\n",
                    "st1d {za0h.d[w12, 0]}, p0, [x13, xzr, lsl #3]\n"
                    "st1d {za1h.d[w12, 0]}, p0, [x13, x9, lsl #3]\n"
                    "st1d {za2h.d[w12, 0]}, p0, [x13, x10, lsl #3]\n"
                    "st1d {za3h.d[w12, 0]}, p0, [x13, x11, lsl #3]\n"
                    "st1d {za4h.d[w12, 0]}, p0, [x14, xzr, lsl #3]\n"
                    "st1d {za5h.d[w12, 0]}, p0, [x14, x9, lsl #3]\n"
                    "st1d {za6h.d[w12, 0]}, p0, [x14, x10, lsl #3]\n"
                    "st1d {za7h.d[w12, 0]}, p0, [x14, x11, lsl #3]\n");
  }

  GEMMKIT_INLINE static Index vector_bytes() {
    Index bytes;
    asm volatile(GEMMKIT_SME_EXTENSIONS "rdsvl %0, #1" : "=r"(bytes));
    return bytes;
  }

  // A caller may have left its own sums in ZA. Arm's procedure call standard then has TPIDR2_EL0
  // point to this block, and asks the first user of ZA to save them and clear that register.
  struct LazySave {
    Byte* buffer;
    uint16_t slices, reserved[3];
  };

  GEMMKIT_INLINE static void commit_lazy_save() {
    const LazySave* save;
    asm volatile(GEMMKIT_SME_EXTENSIONS "mrs %0, tpidr2_el0" : "=r"(save) : : "memory");
    if (!save) [[likely]]
      return;
    // The standard asks for an abort here: a later extension has state that would be lost.
    if (save->reserved[0] | save->reserved[1] | save->reserved[2]) __builtin_trap();
    for (Index slice = 0; save->buffer && slice < save->slices; ++slice)
      asm volatile(GEMMKIT_SME_EXTENSIONS "mov x12, %0\nstr za[w12, 0], [%1]"
                   :
                   : "r"(slice), "r"(save->buffer + slice * vector_bytes())
                   : "x12", "memory");
    asm volatile(GEMMKIT_SME_EXTENSIONS "msr tpidr2_el0, xzr" : : : "memory");
  }

  static bool has_underflowed() {
    constexpr uint64_t underflow = 0x08;
    uint64_t flags;
    asm volatile("mrs %0, fpsr" : "=r"(flags) : : "memory");
    return flags & underflow;
  }
};

}  // namespace
}  // namespace gemmkit::sme
