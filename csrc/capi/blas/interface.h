// What the BLAS entries share: one call, as CBLAS or Fortran callers make it.
// A layout becomes strides, so a row-major call needs no algebra of its own.
#pragma once

#include <initializer_list>

#include "call/call.h"
#include "capi/blas/integers.h"
#include "capi/blas/reserve.h"
#include "capi/host.h"

namespace gemmkit::capi::blas {

// The values of CBLAS. `conjugate`, which Fortran spells R, is an extension of OpenBLAS's.
enum CblasFlag {
  row_major = 101,
  col_major,
  plain = 111,
  transpose,
  conjugate_transpose,
  conjugate
};
enum CblasPart { upper = 121, lower, non_unit = 131, unit, left = 141, right };

// Fortran also passes the lengths of its strings, which C callers omit. They are not read.
inline int flag_of(const char* letter, const char* letters, int first) {
  for (int place = 0; letters[place]; ++place)
    if ((*letter & ~0x20) == letters[place]) return first + place;
  return 0;
}
inline int operation_of(const char* letter) { return flag_of(letter, "NTCR", plain); }
inline int uplo_of(const char* letter) { return flag_of(letter, "UL", upper); }
inline int diagonal_of(const char* letter) { return flag_of(letter, "NU", non_unit); }
inline int side_of(const char* letter) { return flag_of(letter, "LR", left); }

inline bool is_either(int flag, int first) { return flag == first || flag == first + 1; }
inline Triangle triangle_of(int uplo) { return uplo == upper ? Triangle::upper : Triangle::lower; }

// CBLAS passes a real scalar by value, and a complex one by address.
inline const void* address_of(const float& value) { return &value; }
inline const void* address_of(const double& value) { return &value; }
inline const void* address_of(const void* pointer) { return pointer; }

struct BlasOperand {
  const void* data;
  Index leading;
  int operation = plain;

  bool has_operation() const { return operation >= plain && operation <= conjugate; }
  bool is_transposed() const { return operation == transpose || operation == conjugate_transpose; }
};

struct BlasVector {
  const void* data;
  Index increment;
};

// Positions are those of the Fortran call.
struct Requirement {
  bool holds;
  int position;
  int swapped = position;  // In the column-major call that netlib makes of a row-major one.
};

struct Routine {
  const char* name;  // In lower case, such as "dgemm".
  DType type;
  bool is_cblas, has_wide_integers;
  int order;

  // An integer argument of CBLAS, and one of Fortran.
  Index read(Integer value) const { return has_wide_integers ? value : static_cast<int>(value); }
  Index read(const void* value) const {
    return has_wide_integers ? *static_cast<const Integer*>(value)
                             : *static_cast<const int*>(value);
  }

  // Whether all requirements hold. The first that does not is reported to the error handler.
  GEMMKIT_INLINE bool accepts(std::initializer_list<Requirement> requirements) const {
    if (!is_either(order, row_major)) {
      refuse(*this, {false, 0});
      return false;
    }
#pragma GCC unroll 16
    for (const Requirement& one : requirements) {
      if (!one.holds) {
        refuse(*this, one);
        return false;
      }
    }
    return true;
  }

  // `rows` and `cols` are those after the operand's operation.
  bool lies_by_rows(const BlasOperand& x) const {
    return (order == row_major) != x.is_transposed();
  }
  // Netlib also asks for at least 1, but OpenBLAS's gemm does not, and programs rely on that.
  bool holds(const BlasOperand& x, Index rows, Index cols) const {
    return x.leading >= (lies_by_rows(x) ? cols : rows);
  }
  Matrix matrix(const BlasOperand& x, Index rows, Index cols) const {
    return lies_by_rows(x) ? make_matrix(x.data, type, rows, cols, x.leading, 1)
                           : make_matrix(x.data, type, rows, cols, 1, x.leading);
  }
  bool conjugates(const BlasOperand& x) const {
    return is_complex(type) && x.operation >= conjugate_transpose;
  }

  // With a negative increment, the first element lies last.
  Matrix column(const BlasVector& x, Index length) const {
    const Matrix lying = make_matrix(x.data, type, length, 1, x.increment, 1);
    return x.increment < 0 ? lying.from(1 - length, 0) : lying;
  }

  // GCC 16 loses track of `type`, and then warns of a read beyond a lone float.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
  Scalar real_scalar(const void* value, int part = 0) const {
    return {type == DType::f32 || type == DType::c64 ? static_cast<const float*>(value)[part]
                                                     : static_cast<const double*>(value)[part]};
  }
#pragma GCC diagnostic pop
  Scalar scalar(const void* value) const {
    return {real_scalar(value).real, is_complex(type) ? real_scalar(value, 1).real : 0};
  }

  // Runs the product, except where BLAS specifies a quick return.
  void multiply(const Problem& problem, const runtime::RawKey* raw = nullptr) const;

  template <class Operation>
  void compose(const Operation& problem,
               Status (*run)(const Operation&, const CompositeHost&)) const {
    const auto operation = [&](const CompositeHost& host) { return run(problem, host); };
    const auto body = [&](const CompositeHost& host) {
      return compose_with_reserve(operation, host);
    };
    if (!backend() || runtime::Call({.threads = runtime::as_blas}).compose(body) != Status::ok)
      fail(*this);
  }

 private:
  // By value, so that an entry can keep its Routine in registers.
  [[gnu::cold]] static void refuse(Routine routine, Requirement broken);
  [[gnu::cold, noreturn]] static void fail(Routine routine);
};

// Only an exported function may call these two.
GEMMKIT_INLINE Routine cblas_routine(const char* name, DType type, int order) {
  return {name, type, true, caller_has_wide_integers(true), order};
}
GEMMKIT_INLINE Routine fortran_routine(const char* name, DType type) {
  return {name, type, false, caller_has_wide_integers(false), col_major};
}

}  // namespace gemmkit::capi::blas

// Each file defines its entries by a macro of (letter, type, CBLAS's scalar, the real type, ...).
#define GEMMKIT_FOR_REAL(DEFINE, ...)                            \
  DEFINE(s, DType::f32, float, float __VA_OPT__(, ) __VA_ARGS__) \
  DEFINE(d, DType::f64, double, double __VA_OPT__(, ) __VA_ARGS__)
#define GEMMKIT_FOR_COMPLEX(DEFINE, ...)                               \
  DEFINE(c, DType::c64, const void*, float __VA_OPT__(, ) __VA_ARGS__) \
  DEFINE(z, DType::c128, const void*, double __VA_OPT__(, ) __VA_ARGS__)
#define GEMMKIT_FOR_ALL(...) GEMMKIT_FOR_REAL(__VA_ARGS__) GEMMKIT_FOR_COMPLEX(__VA_ARGS__)
#define GEMMKIT_ENTRY extern "C" GEMMKIT_API void
