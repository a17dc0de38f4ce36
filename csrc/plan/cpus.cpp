// The CPUs that the cost model knows: data only. To add one, run `gemmkit-shapes hardware` on it.
// Zen 3 was measured so. The clocks and bandwidths of Zen 2, 4 and 5 were fitted to recordings, and
// the other rows are estimates from published figures.
#include "core/machine.h"
#include "core/words.h"

namespace gemmkit {
namespace {

// clang-format off
//                                           vector  in a cycle:  FMA      GB/s from:             latency, ns:  ns to:
//                                      GHz  bytes   FMAs  loads  latency  L2   L3  memory  all   L3  memory    hand off  wake
constexpr Cpu generic   {"generic",     3.0, 64,     2,    2,     4,        80, 36, 16,     120,  22, 110,      400,      45e3};
constexpr Cpu zen2      {"zen2",        3.0, 32,     2,    2,     5,        89, 57, 14,     130,  14, 130,      720,      45e3};
constexpr Cpu zen3      {"zen3",        3.2, 32,     2,    2,     4,        80, 58, 29,     165,  14, 120,      280,      45e3};
constexpr Cpu zen4      {"zen4",        3.2, 32,     2,    2,     4,        94, 66, 30,     370,  15, 120,      430,      45e3};
constexpr Cpu zen5      {"zen5",        4.4, 64,     2,    2,     4,       156, 77, 40,     460,  12, 120,      350,      45e3};
constexpr Cpu xeon      {"xeon",        2.9, 64,     2,    2,     4,       100, 22, 12,     200,  30, 110,      450,      45e3};
constexpr Cpu core      {"intel",       4.2, 32,     2,    2,     4,       140, 55, 26,      60,  15,  80,      200,      30e3};
constexpr Cpu neoverse_n{"neoverse-n",  2.8, 16,     2,    2,     4,        78, 36, 21,     170,  30, 110,      450,      45e3};
constexpr Cpu neoverse_v{"neoverse-v",  2.7, 16,     4,    3,     4,        90, 48, 33,     330,  30, 115,      400,      45e3};
constexpr Cpu apple     {"apple",       3.8, 16,     4,    3,     4,        95, 65, 60,     110,  20, 100,      250,      30e3};
// clang-format on

struct Models {
  Vendor vendor;
  uint32_t first_family, last_family, first, last;
  const Cpu* cpu;
};
constexpr uint32_t any = ~0u;

// The first that matches is taken. A vendor's last row stands for its future CPUs too.
constexpr Models models[] = {
    {Vendor::amd, 0x17, 0x18, 0, any, &zen2},
    {Vendor::amd, 0x19, 0x19, 0x00, 0x0f, &zen3},
    {Vendor::amd, 0x19, 0x19, 0x20, 0x5f, &zen3},
    {Vendor::amd, 0x19, 0x19, 0, any, &zen4},
    {Vendor::amd, 0x1a, any, 0, any, &zen5},
    {Vendor::intel, 6, 6, 0x55, 0x55, &xeon},  // Skylake to Cooper Lake
    {Vendor::intel, 6, 6, 0x6a, 0x6c, &xeon},  // Ice Lake
    {Vendor::intel, 6, 6, 0x8f, 0x8f, &xeon},  // Sapphire Rapids
    {Vendor::intel, 6, 6, 0xad, 0xaf, &xeon},  // Granite Rapids and Sierra Forest
    {Vendor::intel, 6, 6, 0xcf, 0xcf, &xeon},  // Emerald Rapids
    {Vendor::intel, 19, 19, 0, any, &xeon},    // Diamond Rapids
    {Vendor::intel, 0, any, 0, any, &core},
    {Vendor::arm, 0, any, 0xd0c, 0xd0c, &neoverse_n},  // N1
    {Vendor::arm, 0, any, 0xd49, 0xd49, &neoverse_n},  // N2
    {Vendor::arm, 0, any, 0xd8e, 0xd8e, &neoverse_n},  // N3
    {Vendor::arm, 0, any, 0xd40, 0xd40, &neoverse_v},  // V1
    {Vendor::arm, 0, any, 0xd4f, 0xd4f, &neoverse_v},  // V2
    {Vendor::arm, 0, any, 0xd83, 0xd84, &neoverse_v},  // V3
    {Vendor::apple, 0, any, 0, any, &apple},
};

}  // namespace

constinit const Cpu generic_cpu = generic;

const Cpu& cpu_of(const CpuModel& cpu) {
  for (const Models& row : models)
    if (row.vendor == cpu.vendor && row.first_family <= cpu.family &&
        cpu.family <= row.last_family && row.first <= cpu.model && cpu.model <= row.last)
      return *row.cpu;
  return generic_cpu;
}

const Cpu* cpu_named(const char* name) {
  const Token wanted(name);
  for (const Models& row : models)
    if (wanted.is(row.cpu->name)) return row.cpu;
  return wanted.is(generic_cpu.name) ? &generic_cpu : nullptr;
}

}  // namespace gemmkit
