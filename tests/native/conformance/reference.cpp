#include "reference.h"

#include "core/plan.h"
#include "simd/soft_fma.h"
#include "values.h"

namespace gemmkit::conformance {
namespace {

double size(double x) { return x < 0 ? -x : x; }
double size(Scalar x) { return size(x.real) + size(x.imag); }
Scalar operator+(Scalar x, Scalar y) { return {x.real + y.real, x.imag + y.imag}; }
Scalar operator*(Scalar x, Scalar y) {
  return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
}

Scalar number_at(const Matrix& matrix, Index row, Index col, bool conjugated = false) {
  if (!matrix.data) return {};
  const Scalar x = read_number(matrix.at(row, col), matrix.type);
  return {x.real, conjugated ? -x.imag : x.imag};
}

double exponential(double x) {
  x = clamp(x, -700.0, 700.0);
  const int twos = static_cast<int>(x * 1.4426950408889634);
  const double rest = x - twos * 0.6931471805599453;
  double sum = 1;
  for (int n = 20; n > 0; --n) sum = 1 + sum * rest / n;
  return sum * power_of_two(twos);
}

double logistic(double x) { return 1 / (1 + exponential(-x)); }

// By the series 1/2 + density(x) * (x + x^3 / 3 + x^5 / 15 + ...).
double normal_distribution(double x) {
  if (size(x) > 9) return x > 0;
  double sum = 0, term = x;
  for (int n = 3; sum + term != sum; n += 2) {
    sum += term;
    term *= x * x / n;
  }
  return 0.5 + 0.3989422804014327 * exponential(-x * x / 2) * sum;
}

double activate(const Epilogue& epilogue, double x) {
  switch (epilogue.activation) {
    case Activation::none:
      return x;
    case Activation::relu:
      return max(x, 0.0);
    case Activation::leaky_relu:
      return x < 0 ? epilogue.slope * x : x;
    case Activation::clamp:
      return clamp(x, epilogue.low, epilogue.high);
    case Activation::gelu:
      return x * normal_distribution(x);
    case Activation::gelu_tanh:
      return x * logistic(1.5957691216057308 * (x + 0.044715 * x * x * x));
    case Activation::silu:
      return x * logistic(x);
    case Activation::sigmoid:
      return logistic(x);
    case Activation::tanh:
      return 2 * logistic(2 * x) - 1;
  }
  return x;
}

// The definition of strict mode.
template <class T>
bool is_strictly_right(const Problem& p, Index row, Index col, const Byte* old) {
  T c = p.beta.is_zero() ? 0 : T(p.beta.real) * T(read_number(old, p.c.type).real);
  for (Index first = 0; first < p.k && !p.alpha.is_zero(); first += strict_kc) {
    T sum = 0;
    for (Index k = first; k < min(first + strict_kc, p.k); ++k)
      sum = soft_fma(T(number_at(p.a, row, k).real), T(number_at(p.b, k, col).real), sum);
    c = soft_fma(T(p.alpha.real), sum, c);
  }
  c = T(activate(*p.epilogue, c + T(number_at(p.epilogue->bias, row, col).real)));
  return c + T(number_at(p.epilogue->residual, row, col).real) == number_at(p.c, row, col).real;
}

bool is_close(const Problem& p, Index row, Index col, const Byte* old) {
  Scalar sum;
  double scale = 0;
  for (Index k = 0; k < p.k; ++k) {
    const Scalar a = number_at(p.a, row, k, p.conj_a), b = number_at(p.b, k, col, p.conj_b);
    sum = sum + a * b;
    scale += size(a) * size(b);
  }
  Scalar c = p.alpha * sum + number_at(p.epilogue->bias, row, col);
  if (!p.beta.is_zero()) c = c + p.beta * read_number(old, p.c.type);
  c.real = activate(*p.epilogue, c.real);
  c = c + number_at(p.epilogue->residual, row, col);

  // One rounding for each term, and some for the epilogue, whose own terms are below 8 in all.
  const double roundings = double(p.k) + 32, other_terms = 8;
  const double tolerance = roundings * epsilon_of(is_half(p.c.type) ? DType::f32 : p.c.type) *
                               (size(p.alpha) * scale + other_terms) +
                           epsilon_of(p.c.type) / 2 * size(c);
  return size(number_at(p.c, row, col) + Scalar{-1} * c) <= tolerance;
}

Index round_to_even(float x) {
  constexpr float no_fraction = 0x1.8p23f;
  return static_cast<Index>((clamp(x, -1000.0f, 1000.0f) + no_fraction) - no_fraction);
}

bool is_exact(const Problem& p, Index row, Index col, const Byte* old) {
  const auto integer_at = [](const Matrix& matrix, Index i, Index j) {
    return matrix.data ? read_integer(matrix.at(i, j), matrix.type) : 0;
  };
  uint64_t c = 0;
  for (Index k = 0; k < p.k; ++k)
    c += (integer_at(p.a, row, k) - p.a_zero_point) * (integer_at(p.b, k, col) - p.b_zero_point);
  const Index bytes = size_of(p.c.type);
  c = c * static_cast<Index>(p.alpha.real) +
      read_bits(old, bytes) * static_cast<Index>(p.beta.real) +
      integer_at(p.epilogue->bias, row, col);
  if (p.c.type == DType::boolean) c = c != 0;
  if (p.epilogue->scale.data) {
    const float scaled = float(int32_t(c)) * float(number_at(p.epilogue->scale, row, col).real);
    if (p.c.type == DType::f32) return scaled == number_at(p.c, row, col).real;
    const Index lowest = p.c.type == DType::i8 ? -128 : 0;
    c = clamp(round_to_even(scaled) + p.epilogue->zero_point, lowest, lowest + 255);
  }
  return (c ^ read_bits(p.c.at(row, col), bytes)) << (64 - 8 * bytes) == 0;
}

}  // namespace

bool is_right(const Problem& p, bool strict, Index row, Index col, const Byte* old) {
  if (is_integral(p.c.type) || p.epilogue->scale.data) return is_exact(p, row, col, old);
  if (strict && p.epilogue->activation <= Activation::clamp) {
    if (p.c.type == DType::f32) return is_strictly_right<float>(p, row, col, old);
    if (p.c.type == DType::f64) return is_strictly_right<double>(p, row, col, old);
  }
  return is_close(p, row, col, old);
}

}  // namespace gemmkit::conformance
