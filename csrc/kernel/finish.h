// From sums to C in one pass: scaling, bias, activation, residual, conversion, any strides.
#pragma once

#include "kernel/activation.h"
#include "kernel/row_access.h"
#include "kernel/transpose.h"
#include "kernel/update.h"

namespace gemmkit {

// Scales int32 sums; the result holds float32 bits, or a value in the range of the 8-bit target.
template <class Isa>
GEMMKIT_INLINE typename Isa::Words requantize(typename Isa::Words sums, typename Isa::Floats scale,
                                              int32_t zero_point, DType target) {
  using F = Simd<Isa, float>;
  using Signed = typename F::Bits;
  auto x = __builtin_convertvector(Signed(sums), typename F::Vector) * scale;
  if (target == DType::f32) return typename Isa::Words(x);
  const int32_t lowest = target == DType::i8 ? -128 : 0;
  const auto low = F::splat(float(int64_t{lowest} - zero_point)), high = low + 255;
  x = x > low ? x : low;
  x = x < high ? x : high;
  // Ties go to even whatever the rounding mode, so this starts from truncation.
  const Signed whole = __builtin_convertvector(x, Signed);
  const auto fraction = x - __builtin_convertvector(whole, typename F::Vector);
  const Signed odd = (whole & 1) != 0;
  const Signed up = (fraction > 0.5f) | ((fraction == 0.5f) & odd);
  const Signed down = (fraction < -0.5f) | ((fraction == -0.5f) & odd);
  return typename Isa::Words(whole - up + down) + static_cast<uint32_t>(zero_point);
}

template <class S>
GEMMKIT_INLINE typename S::Vector first_parameter(const Epilogue& epilogue) {
  return S::splat(
      typename S::Scalar(epilogue.activation == Activation::clamp ? epilogue.low : epilogue.slope));
}

// The columns from `first` on, for any types and strides. `Fused` is false when there is no
// epilogue, so that a mere conversion pays for none.
template <class S, int Parts, bool Fused>
[[gnu::noinline]] void finish_any(const Sums& shared_sums, Index first, const Output& output) {
  using Access = RowAccess<S, Parts>;
  using T = typename S::Scalar;
  constexpr Index vector_cols = S::lanes / Parts;
  // Copies, so that a store to C cannot be taken to change them.
  const Sums sums = shared_sums;
  const Matrix from = output.from, to = output.to;
  const Epilogue epilogue = Fused ? *output.epilogue : Epilogue{};
  const Update<S, Parts> update(output);
  for (Index j = first; j < sums.cols; j += vector_cols) {
    const int count = static_cast<int>(min(vector_cols, sums.cols - j));
    const Index col = sums.col + j;
    const Byte* sum = sums.data + j * Access::size;
    for (Index row = sums.row; row < sums.row + sums.rows; ++row, sum += sums.row_stride) {
      auto x = S::load(sum, count * Parts);
      x = from.data ? update(x, Access::load(from, row, col, count)) : update(x);
      if constexpr (Fused) {
        if (epilogue.bias.data) x += Access::load(epilogue.bias, row, col, count);
        if constexpr (S::is_float && Parts == 1)
          x = activate<S>(epilogue.activation, x, first_parameter<S>(epilogue),
                          S::splat(T(epilogue.high)));
        if (epilogue.residual.data) x += Access::load(epilogue.residual, row, col, count);
        if constexpr (same<T, uint32_t>) {
          using Scales = RowAccess<Simd<typename S::Isa, float>, 1>;
          if (epilogue.scale.data) {
            auto scale = Scales::load(epilogue.scale, row, col, count);
            if (epilogue.second_scale.data)
              scale *= Scales::load(epilogue.second_scale, row, col, count);
            x = requantize<typename S::Isa>(x, scale, epilogue.zero_point, to.type);
          }
        }
      }
      Access::store(to, row, col, x, count);
    }
  }
}

// The same for the first `cols` columns, which are whole vectors, when every matrix is dense.
template <class S, int Parts, bool Fused, Activation Function>
void finish_dense(const Sums& sums, Index cols, const Output& output) {
  using Rows = DenseRows<S, Parts>;
  using Vector = typename S::Vector;
  Rows from(output.from, sums), to(output.to, sums), bias, residual;
  Vector first{}, second{};
  if constexpr (Fused) {
    const Epilogue& epilogue = *output.epilogue;
    bias = Rows(epilogue.bias, sums);
    residual = Rows(epilogue.residual, sums);
    first = first_parameter<S>(epilogue);
    second = S::splat(typename S::Scalar(epilogue.high));
  }
  const Update<S, Parts> update(output);
  const Byte* sum = sums.data;
  const Index sums_row = sums.row_stride;
  for (Index rows = sums.rows; rows > 0; --rows, sum += sums_row) {
    for (Index j = 0; j < cols; j += S::lanes / Parts) {
      Vector x = S::load(sum + j * RowAccess<S, Parts>::size);
      x = from ? update(x, from.load(j)) : update(x);
      if (bias) x += bias.load(j);
      if constexpr (Function != Activation::none) x = activate<S>(Function, x, first, second);
      if (residual) x += residual.load(j);
      to.store(j, x);
    }
    from.next();
    to.next();
    bias.next();
    residual.next();
  }
}

// `Rows` rows from `row` on, for a C of the accumulator's type whose columns are contiguous.
template <class S, int Rows>
void finish_columns(const Sums& sums, Index row, const Output& output) {
  const Update<S, 1> update(output);
  const Index sums_row = sums.row_stride, cols = sums.cols, c_col = output.to.col_stride;
  const Byte* sum = sums.data + (row - sums.row) * sums_row;
  Byte* c = output.to.at(row, sums.col);
  for (Index j = 0; j < cols;
       j += S::lanes, sum += sizeof(typename S::Vector), c += S::lanes * c_col) {
    const int count = static_cast<int>(min<Index>(S::lanes, cols - j));
    typename S::Vector v[block_lanes<S>] = {};
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      v[i] = count == S::lanes ? S::load(sum + i * sums_row) : S::load(sum + i * sums_row, count);
      v[i] = output.from.data
                 ? update(v[i], RowAccess<S, 1>::load(output.from, row + i, sums.col + j, count))
                 : update(v[i]);
    }
    store_columns<S, Rows>(c, c_col, v, count);
  }
}

template <class S, int... Row>
void finish_columns(const Sums& sums, const Output& output, Sequence<Row...>) {
  static constexpr void (*kernels[])(const Sums&, Index,
                                     const Output&) = {finish_columns<S, Row + 1>...};
  for (Index done = 0; done < sums.rows; done += block_lanes<S>)
    kernels[min<Index>(block_lanes<S>, sums.rows - done) - 1](sums, sums.row + done, output);
}

template <class S, int... Function>
void finish_activated(const Sums& sums, Index cols, const Output& output, Sequence<Function...>) {
  static constexpr void (*kernels[])(
      const Sums&, Index, const Output&) = {finish_dense<S, 1, true, Activation(Function)>...};
  kernels[static_cast<int>(output.epilogue->activation)](sums, cols, output);
}

template <class S, int Parts = 1>
void finish(const Sums& sums, const Output& output) {
  using Rows = DenseRows<S, Parts>;
  const Epilogue* epilogue = output.epilogue;
  const Matrix& to = output.to;
  if constexpr (Parts == 1)
    if (!epilogue && !to.has_contiguous_rows() && to.has_contiguous_cols() &&
        to.type == RowAccess<S, 1>::own)
      return finish_columns<S>(sums, output, UpTo<block_lanes<S>>{});
  const bool is_dense = to.col_stride != 0 && Rows::takes(to) && Rows::takes(output.from) &&
                        (!epilogue || (Rows::takes(epilogue->bias) &&
                                       Rows::takes(epilogue->residual) && !epilogue->scale.data));
  const Index dense = is_dense ? sums.cols & -Index{S::lanes / Parts} : 0;
  if (dense > 0) {
    if (!epilogue)
      finish_dense<S, Parts, false, Activation::none>(sums, dense, output);
    else if constexpr (S::is_float && Parts == 1)
      finish_activated<S>(sums, dense, output,
                          UpTo<sizeof activation_names / sizeof *activation_names>{});
    else
      finish_dense<S, Parts, true, Activation::none>(sums, dense, output);
  }
  if (dense < sums.cols)
    (epilogue ? finish_any<S, Parts, true> : finish_any<S, Parts, false>)(sums, dense, output);
  if (epilogue && epilogue->visitor)
    epilogue->visitor->apply(*epilogue->visitor, to.from(sums.row, sums.col), sums.rows, sums.cols);
}

}  // namespace gemmkit
