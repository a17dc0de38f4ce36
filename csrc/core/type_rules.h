// Which element types go together. The engine, the C API and Python all read this one table.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

inline constexpr const char* dtype_names[dtype_count] = {
    "float32", "float64", "float16", "bfloat16", "complex64", "complex128", "bool",  "int8",
    "uint8",   "int16",   "uint16",  "int32",    "uint32",    "int64",      "uint64"};

// Whose rules a call follows. The gemm functions never round an input; matmul takes whatever the
// engine can convert as it reads, and leaves the choice of C's type to NumPy's promotion.
enum class Rules : uint8_t { matmul, floating, int8, requant };

using TypeSet = uint32_t;
template <class... Types>
constexpr TypeSet set_of(Types... types) {
  return ((TypeSet{1} << static_cast<int>(types)) | ...);
}
constexpr bool is_in(DType type, TypeSet set) { return set & set_of(type); }

struct TypeRule {
  Rules rules;
  TypeSet results, factors;  // Of C, and of A and B.
  TypeSet addends;           // Of a bias or a residual.
  Family family;
};

namespace type_set {
using enum DType;
inline constexpr TypeSet singles = set_of(f16, bf16, f32), reals = singles | set_of(f64);
inline constexpr TypeSet floats = reals | set_of(c64, c128), bytes = set_of(i8, u8);
inline constexpr TypeSet narrow = bytes | set_of(boolean, i16, u16, i32, u32);
inline constexpr TypeSet integers = narrow | set_of(i64, u64);

// The first row that fits counts.
inline constexpr TypeRule rules[] = {
    {Rules::floating, singles, singles, singles, Family::f32},
    {Rules::floating, set_of(f64), reals, reals, Family::f64},
    {Rules::floating, set_of(c64), singles | set_of(c64), singles | set_of(c64), Family::c64},
    {Rules::floating, set_of(c128), floats, floats, Family::c128},
    {Rules::matmul, singles, reals | integers, 0, Family::f32},
    {Rules::matmul, set_of(f64), reals | integers, 0, Family::f64},
    {Rules::matmul, set_of(c64), floats | integers, 0, Family::c64},
    {Rules::matmul, set_of(c128), floats | integers, 0, Family::c128},
    {Rules::matmul, narrow, bytes | set_of(boolean), 0, Family::int8},
    {Rules::matmul, narrow, integers, 0, Family::int32},
    {Rules::matmul, set_of(i64, u64), integers, 0, Family::int64},
    {Rules::int8, set_of(i32), bytes, set_of(i32), Family::int8},
    {Rules::requant, bytes | set_of(f32), bytes, set_of(i32), Family::int8},
};
}  // namespace type_set

// Null if these rules have no product of these types.
constexpr const TypeRule* find_type_rule(Rules rules, DType a, DType b, DType c) {
  for (const TypeRule& rule : type_set::rules)
    if (rule.rules == rules && is_in(c, rule.results) && !(set_of(a, b) & ~rule.factors))
      return &rule;
  return nullptr;
}

}  // namespace gemmkit
