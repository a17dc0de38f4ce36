#include "predict/hardware.h"

#include "core/code_kernels.h"
#include "core/matrix_unit.h"
#include "core/paired_outline.h"
#include "core/words.h"
#include "plan/cost.h"

namespace gemmkit::predict {
namespace {

template <Registers R, DType Lhs = DType::i16, DType Rhs = DType::u8, bool HasBf16Dot = false>
struct Outlined {
  template <DType Type>
  static constexpr FamilyKernels plain = plain_outline(R, Type);
  static constexpr FamilyKernels int8 = grouped_outline(R, Lhs, Rhs);
  static constexpr FamilyKernels bf16_dot = grouped_outline(R, DType::bf16, DType::bf16);
  static constexpr TileSet half = float_outline(R, 16);
  static constexpr TileSet quantized8 = quantized_outline(R, 8),
                           quantized4 = quantized_outline(R, 4);
  // As kernel/codes.h has them, but that 4-bit codes may take a narrower A.
  static constexpr int code_rows = min((R.count - R.tile_vectors - 3) / R.tile_vectors, 6);
  static constexpr CodeKernels codes{{code_rows, size_of(Lhs), Rhs == DType::i8, nullptr, {}},
                                     {code_rows, size_of(Lhs), false, nullptr, {}}};
  static constexpr KernelTable table{
      {&plain<DType::f32>, &plain<DType::f64>, &plain<DType::c64>, &plain<DType::c128>, &int8,
       &plain<DType::i32>, &plain<DType::i64>, HasBf16Dot ? &bf16_dot : nullptr},
      {&half, &half},
      {&half_transposing_outline, &half_transposing_outline},
      {&quantized8, &quantized4},
      &codes};
};

constexpr FamilyKernels paired_int8 = paired_outline(neon_registers);
constexpr CodeKernels paired_codes{paired_code_outline(8), paired_code_outline(4)};
constexpr KernelTable i8mm_table = [] {
  KernelTable table = Outlined<neon_registers>::table;
  table.families[static_cast<int>(Family::int8)] = &paired_int8;
  table.codes = &paired_codes;
  return table;
}();
constexpr MatrixUnit smef32_unit = sme_outline(false), sme_unit = sme_outline(true);

}  // namespace

constinit const Backend outlines[] = {
    {"avx2", 0, &Outlined<avx2_registers>::table},
    {"avxvnni", 0, &Outlined<avx2_registers, DType::i8>::table},
    {"avx512", 0, &Outlined<avx512_registers>::table},
    {"avx512vnni", 0, &Outlined<avx512_registers, DType::i8>::table},
    {"avx512bf16", 0, &Outlined<avx512_registers, DType::i8, DType::u8, true>::table},
    {"neon", 0, &Outlined<neon_registers>::table},
    {"neondot", 0, &Outlined<neon_registers, DType::i8, DType::i8>::table},
    {"neoni8mm", 0, &i8mm_table},
    {"smef32", 0, &i8mm_table, &smef32_unit},
    {"sme", 0, &i8mm_table, &sme_unit},
};
constinit const int outline_count = sizeof outlines / sizeof *outlines;

const Backend* find_backend(const char* name) {
  const Backend* real = find_named(backends, backend_count, Token(name));
  return real ? real : find_named(outlines, outline_count, Token(name));
}

// Cores, caches and base clocks are the makers' figures. The bandwidth of all cores is about four
// fifths of what the memory channels carry, and the speed of a slow core is an estimate.
// clang-format off
constinit const KnownMachine known_machines[] = {
    //                                           KiB of:             cores:
    //                                           L1d  L2    L3       all  group  slow  speed  GHz   GB/s
    {"altra-q80",      "neondot",    "neoverse-n", 64, 1024,  32768, { 80, 80,    0,  1},    3.0,  165},
    {"core-i9-12900k", "avxvnni",    "intel",      48, 1280,  30720, { 16, 16,    8,  0.4},  4.9,   60},
    {"epyc-7763",      "avx2",       "zen3",       32,  512,  32768, { 64,  8,    0,  1},    2.45, 165},
    {"epyc-9654",      "avx512bf16", "zen4",       32, 1024,  32768, { 96,  8,    0,  1},    2.4,  370},
    {"epyc-9755",      "avx512bf16", "zen5",       48, 1024,  32768, {128,  8,    0,  1},    2.7,  460},
    {"graviton2",      "neondot",    "neoverse-n", 64, 1024,  32768, { 64, 64,    0,  1},    2.5,  170},
    {"graviton3",      "neoni8mm",   "neoverse-v", 64, 1024,  32768, { 64, 64,    0,  1},    2.6,  245},
    {"graviton4",      "neoni8mm",   "neoverse-v", 64, 2048,  36864, { 96, 96,    0,  1},    2.8,  430},
    {"m4",             "sme",        "apple",     128, 4096,      0, { 10,  6,    6,  0.35}, 4.4,   96},
    {"ryzen-ai-9-370", "avx512bf16", "zen4",       48, 1024,  16384, { 12,  8,    8,  0.7},  4.5,   96},
    {"xeon-8380",      "avx512vnni", "xeon",       48, 1280,  61440, { 40, 40,    0,  1},    2.3,  165},
    {"xeon-8480",      "avx512bf16", "xeon",       48, 2048, 107520, { 56, 56,    0,  1},    2.0,  245},
    {"xeon-8480-dual", "avx512bf16", "xeon",       48, 2048, 107520, {112, 56,    0,  1},    2.0,  490},
};
// clang-format on
constinit const int known_machine_count = sizeof known_machines / sizeof *known_machines;

Machine machine_of(const KnownMachine& known) {
  Machine machine{find_backend(known.isa),
                  {known.l1d_kib << 10, known.l2_kib << 10, known.l3_kib << 10, known.cores.count},
                  *cpu_named(known.cpu),
                  known.cores};
  Cpu& cpu = machine.cpu;
  // The caches run at the clock of the core.
  cpu.l2_gbps *= known.ghz / cpu.ghz;
  cpu.l3_gbps *= known.ghz / cpu.ghz;
  cpu.ghz = known.ghz;
  cpu.total_memory_gbps = known.total_memory_gbps;
  return machine;
}

Cpu as_described(const Machine& machine) {
  Cpu cpu = machine.cpu;
  cpu.vector_bytes = vector_bytes_of(*machine.backend);
  cpu.fma_per_cycle *= vector_rate(machine);
  cpu.loads_per_cycle *= vector_rate(machine);
  return cpu;
}

Machine described_machine(const char* isa, const Caches& caches, const Cpu& cpu,
                          const Cores& cores) {
  Machine machine{find_backend(isa), caches, cpu, cores};
  machine.caches.cpus = cores.count;
  machine.cpu.name = "described";
  machine.cpu.vector_bytes = widest_vector;
  return machine;
}

bool is_plausible(const Machine& machine) {
  const auto within = [](auto x, auto lowest, auto highest) { return x >= lowest && x <= highest; };
  for (const CpuQuantity& quantity : cpu_quantities)
    if (!within(machine.cpu.*quantity.value, quantity.lowest, quantity.highest)) return false;
  const Index sizes[] = {machine.caches.l1d, machine.caches.l2, machine.caches.l3};
  for (const Index bytes : sizes)
    if (bytes && !within(bytes, smallest_cache, largest_cache)) return false;
  const Cores& cores = machine.cores;
  return machine.backend && within(cores.count, 1, max_cores) &&
         within(cores.per_group, 1, max_cores) && within(cores.slow, 0, cores.count - 1) &&
         within(cores.slow_speed, slowest_core, 1);
}

}  // namespace gemmkit::predict
