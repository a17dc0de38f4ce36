// The definitions of docs/numerics.md, one element at a time, on row-major matrices.
#include <fenv.h>
#include <math.h>

#if defined(_WIN32)
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C"
#endif

namespace {

struct Product {
  long m, k, n, kc;
  long fused;  // 0 only for the scalar backend outside strict mode.
  long conj_a, conj_b;
  double alpha, alpha_imag, beta, beta_imag;
};

template <class T>
T multiply_add(const Product& p, T a, T b, T c) {
  return p.fused ? fma(a, b, c) : a * b + c;
}

template <class T>
void real_element(const Product& p, const T* row, const T* column, T& c) {
  c = p.beta == 0 ? 0 : T(p.beta) * c;
  if (p.alpha == 0) return;
  for (long first = 0; first < p.k; first += p.kc) {
    T s = 0;
    for (long k = first; k < first + p.kc && k < p.k; ++k)
      s = multiply_add(p, row[k], column[k * p.n], s);
    c = multiply_add(p, T(p.alpha), s, c);
  }
}

template <class T>
struct Complex {
  T re, im;
};

template <class T>
Complex<T> add_imaginary(const Product& p, T factor, Complex<T> x, Complex<T> c) {
  if (factor == 0) return c;
  return {multiply_add(p, -factor, x.im, c.re), multiply_add(p, factor, x.re, c.im)};
}

template <class T>
void complex_element(const Product& p, const Complex<T>* row, const Complex<T>* column,
                     Complex<T>& c) {
  const T alpha = p.alpha, beta = p.beta;
  if (p.beta == 0 && p.beta_imag == 0)
    c = {0, 0};
  else
    c = add_imaginary(p, T(p.beta_imag), c, {beta * c.re, beta * c.im});
  if (p.alpha == 0 && p.alpha_imag == 0) return;
  for (long first = 0; first < p.k; first += p.kc) {
    T rr = 0, ii = 0, ri = 0, ir = 0;
    for (long k = first; k < first + p.kc && k < p.k; ++k) {
      const Complex<T> a = row[k], b = column[k * p.n];
      rr = multiply_add(p, a.re, b.re, rr);
      ii = multiply_add(p, a.im, b.im, ii);
      ri = multiply_add(p, a.re, b.im, ri);
      ir = multiply_add(p, a.im, b.re, ir);
    }
    if (p.conj_a) {
      ir = -ir;
      ii = -ii;
    }
    if (p.conj_b) {
      ri = -ri;
      ii = -ii;
    }
    const Complex<T> s = {rr - ii, ri + ir};
    c = {multiply_add(p, alpha, s.re, c.re), multiply_add(p, alpha, s.im, c.im)};
    c = add_imaginary(p, T(p.alpha_imag), s, c);
  }
}

template <class T, void element(const Product&, const T*, const T*, T&)>
void each_element(const Product& p, const void* a, const void* b, void* c) {
  for (long i = 0; i < p.m; ++i)
    for (long j = 0; j < p.n; ++j)
      element(p, static_cast<const T*>(a) + i * p.k, static_cast<const T*>(b) + j,
              static_cast<T*>(c)[i * p.n + j]);
}

}  // namespace

// `type` is NumPy's character code.
EXPORTED void multiply(char type, const Product* p, const void* a, const void* b, void* c) {
  if (type == 'f') each_element<float, real_element>(*p, a, b, c);
  if (type == 'd') each_element<double, real_element>(*p, a, b, c);
  if (type == 'F') each_element<Complex<float>, complex_element>(*p, a, b, c);
  if (type == 'D') each_element<Complex<double>, complex_element>(*p, a, b, c);
}

// Sets the calling thread's mode. The order of the roundings is that of support/definition.py.
EXPORTED void set_float_mode(int rounding, int flush) {
  const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
  fesetround(roundings[rounding]);
#if defined(__x86_64__)
  const unsigned bits = 0x8040, others = __builtin_ia32_stmxcsr() & ~bits;
  __builtin_ia32_ldmxcsr(flush ? others | bits : others);
#elif defined(__aarch64__)
  unsigned long long control, bit = 1 << 24;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(flush ? control | bit : control & ~bit));
#endif
}
