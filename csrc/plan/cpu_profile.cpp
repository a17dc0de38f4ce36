// One row for each microarchitecture: the defaults of plan/cpu_numbers.h, changed by its fits in
// order. Several rows share each fit here, so leave those and the defaults alone: to tune one CPU,
// write a new fit and add it to that row only.
#include "plan/cpu_profile.h"

#include "core/kernel_table.h"
#include "core/words.h"

namespace gemmkit {
namespace {

// Fitted on Zen 5. L3 keeps up with the tiles and each prefetch costs time, so operands of up to
// half its size are read in place, at full depth, without any.
constexpr void near_l3(CpuProfile& p) {
  p.fast_l2 = p.reread_l2 = 0, p.fast_l3 = p.reread_l3 = 0.5;
  p.fast_bytes_per_cycle = 40, p.stream_restart_cycles = 60;
  p.direct_pack_rows = 256, p.near_rhs_fast = 1, p.half_panels_factor = 4;
  p.full_depth_fast = 1, p.min_stream_lines = 2;
  p.deep_strided_step = 1024;
  p.store_bound_min_l1 = 1, p.near_c_fast = 0.5, p.near_c_max_k = 128;
  p.panel_prefetch_l3 = p.unlimited, p.few_rows_lookahead_bytes = 256;
  // These rules were timed only on Ice Lake.
  p.split_gemv_max_row_bytes = p.straddling_stream_l3 = 0;
}

// Fitted on Zen 3, after `near_l3`. A tile takes one cache line from each row of B, too little for
// the hardware to prefetch, so B is packed sooner and prefetched from L3.
constexpr void narrow_tiles(CpuProfile& p) {
  p.fast_l3 = 1. / 3, p.sum_work = 1.75;
  p.eager_rhs_l2 = 1, p.crowding_rhs_l2 = 0.25;
  p.fixed_stream_divisor = 2;
  p.deep_reread_l2 = 1;
  p.near_c_tiles = 6;
  p.reread_l2 = 1, p.reread_l3 = 0, p.dot_unprefetched_rows = 1;
  p.panel_prefetch_l3 = 1, p.panel_lookahead_bytes = 4096;
}

// Fitted on Zen 5, after `near_l3`, by replaying recorded timings. A program's other data takes its
// share of L3, so operands come from memory sooner than they do in a loop.
constexpr void between_other_work(CpuProfile& p) {
  p.fast_l3 = 1. / 3, p.reread_l3 = 0.25, p.dot_unprefetched_rows = 1, p.last_task_wait = 0.075;
}

// Fitted on Zen 4, with AVX2 and with AVX-512. Memory serves a column of tiles at a third of its
// speed, so an operand beyond L3 is read in the order in which it lies, and prefetched from afar.
constexpr void in_memory_order(CpuProfile& p) {
  p.passes_l3 = 0.5, p.strided_lhs_l3 = 0.25;
  p.dot_unprefetched_l3 = 1, p.dot_lookahead_bytes = 8192;
}

// Fitted on Zen 4, after those above. Its paths are half as wide as Zen 5's: less of L3 keeps up
// with the tiles, and a multiply-add takes twice as long.
constexpr void half_width(CpuProfile& p) {
  p.fast_l3 = p.reread_l3 = 1. / 8, p.passes_l3 = 1. / 16;
  p.sum_work = 1.75, p.strassen_side = 15;
  p.split_gemv_max_row_bytes = 10 << 10;
}

// Fitted on Zen 2, after `narrow_tiles`. Its hardware prefetchers run so far ahead that few
// software prefetches pay, and that a task takes many lines from the one beside it in C.
constexpr void eager_hardware(CpuProfile& p) {
  p.dot_unprefetched_rows = p.unprefetched_c_fast = p.reread_l3 = p.unlimited;
  p.few_rows_lookahead_bytes = p.narrow_lookahead_bytes = 0, p.cached_stack_l3 = 0.75;
  p.stream_min_row_bytes = 256, p.eager_evicted_factor = 0.3, p.direct_pack_rows = 96;
  p.shared_line_cycles = 800, p.driver_cycles = 460;
  p.min_kc_bytes = 4096, p.reused_lhs_block_l3 = 0.5;
}

template <class... Fit>
constexpr CpuProfile row(const char* name, Fit... fits) {
  CpuProfile profile{name};
  (fits(profile), ...);
  return profile;
}

constexpr CpuProfile icelake = row("icelake");
constexpr CpuProfile zen2 = row("zen2", near_l3, narrow_tiles, eager_hardware);
constexpr CpuProfile zen3 = row("zen3", near_l3, narrow_tiles);
constexpr CpuProfile zen4 = row("zen4", near_l3, between_other_work, in_memory_order, half_width);
constexpr CpuProfile zen5 = row("zen5", near_l3, between_other_work);
// These have no fit of their own. Each starts from those of its nearest relatives.
constexpr CpuProfile other_amd_avx2 = row("amd-avx2", near_l3, narrow_tiles, in_memory_order);
constexpr CpuProfile other_amd_avx512 = row("amd-avx512", near_l3, in_memory_order);
constexpr CpuProfile other_intel = row("intel");
constexpr CpuProfile neoverse = row("neoverse");
constexpr CpuProfile apple = row("apple");

struct Models {
  Vendor vendor;
  uint32_t family, first, last;
  const CpuProfile *with_narrow_tiles, *with_wide_tiles;
};
constexpr uint32_t any = ~0u;

// The first that matches is taken.
constexpr Models models[] = {
    {Vendor::amd, 0x17, 0x30, 0xaf, &zen2, &other_amd_avx512},
    {Vendor::amd, 0x19, 0x00, 0x0f, &zen3, &other_amd_avx512},
    {Vendor::amd, 0x19, 0x20, 0x5f, &zen3, &other_amd_avx512},
    {Vendor::amd, 0x19, 0x10, 0xaf, &other_amd_avx2, &zen4},
    {Vendor::amd, 0x1a, 0x00, 0x4f, &other_amd_avx2, &zen5},
    {Vendor::amd, 0x1a, 0x60, 0x7f, &other_amd_avx2, &zen5},
    {Vendor::amd, any, 0, any, &other_amd_avx2, &other_amd_avx512},
    {Vendor::intel, 6, 0x6a, 0x6c, &icelake, &icelake},  // The servers, whose L3 is on a mesh.
    {Vendor::intel, any, 0, any, &other_intel, &other_intel},
    {Vendor::arm, any, 0xd0c, 0xd0c, &neoverse, &neoverse},  // N1
    {Vendor::arm, any, 0xd40, 0xd40, &neoverse, &neoverse},  // V1
    {Vendor::arm, any, 0xd49, 0xd49, &neoverse, &neoverse},  // N2
    {Vendor::arm, any, 0xd4f, 0xd4f, &neoverse, &neoverse},  // V2
    {Vendor::arm, any, 0xd83, 0xd84, &neoverse, &neoverse},  // V3
    {Vendor::arm, any, 0xd8e, 0xd8e, &neoverse, &neoverse},  // N3
    {Vendor::apple, any, 0, any, &apple, &apple},
};

}  // namespace

constinit const CpuProfile generic_profile = row("generic");

const CpuProfile* profile_named(const char* name) {
  const Token wanted(name);
  for (const Models& m : models) {
    if (wanted.is(m.with_narrow_tiles->name)) return m.with_narrow_tiles;
    if (wanted.is(m.with_wide_tiles->name)) return m.with_wide_tiles;
  }
  return wanted.is(generic_profile.name) ? &generic_profile : nullptr;
}

const CpuProfile* profile_for(const CpuModel& cpu, const Backend& backend) {
  const FamilyKernels& floats = *backend.kernels->families[static_cast<int>(Family::f32)];
  const bool is_narrow = floats.tiles.vectors * floats.lanes * size_of(DType::f32) <= cache_line;
  for (const Models& m : models)
    if (m.vendor == cpu.vendor && (m.family == any || m.family == cpu.family) &&
        m.first <= cpu.model && cpu.model <= m.last)
      return is_narrow ? m.with_narrow_tiles : m.with_wide_tiles;
  return &generic_profile;
}

}  // namespace gemmkit
