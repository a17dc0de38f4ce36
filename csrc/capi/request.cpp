#include "capi/host.h"

#include "core/type_rules.h"
#include "engine/check.h"

namespace gemmkit::capi {
namespace {

static_assert(GEMMKIT_CLAMP == static_cast<int>(Activation::clamp) &&
              GEMMKIT_TANH == static_cast<int>(Activation::tanh));
constexpr int activation_count = sizeof activation_names / sizeof *activation_names;

constexpr DType types[] = {DType::f32,  DType::f64, DType::f16, DType::bf16, DType::c64,
                           DType::c128, DType::i8,  DType::u8,  DType::i32};

bool has_known_type(const gemmkit_matrix& x) {
  return x.type >= GEMMKIT_FLOAT32 && x.type <= GEMMKIT_INT32;
}
DType type_of(const gemmkit_matrix& x) { return types[x.type - GEMMKIT_FLOAT32]; }

Matrix matrix_of(const gemmkit_matrix& x) {
  return make_matrix(x.data, type_of(x), x.rows, x.cols, x.row_stride, x.col_stride);
}

Matrix addend_of(const gemmkit_matrix* x) {
  if (!x) return {};
  Matrix repeated = matrix_of(*x);
  if (x->cols == 1) repeated.col_stride = 0;
  return repeated;
}

bool is_int32(double x) { return x >= INT32_MIN && x <= INT32_MAX && x == static_cast<int32_t>(x); }

// The bytes of one matrix.
class Footprint {
 public:
  gemmkit_status measure(const gemmkit_matrix& x) {
    if (x.rows < 0 || x.cols < 0) return GEMMKIT_BAD_SHAPE;
    if (!has_known_type(x)) return GEMMKIT_UNSUPPORTED_TYPES;
    if (x.rows == 0 || x.cols == 0) return GEMMKIT_OK;
    if (!x.data) return GEMMKIT_NULL_POINTER;
    layout = {static_cast<const Byte*>(x.data), 2, shape_, strides_, size_of(type_of(x))};
    const bool fits = set_axis(0, x.rows, x.row_stride) && set_axis(1, x.cols, x.col_stride) &&
                      find_extent(layout, extent);
    return fits ? GEMMKIT_OK : GEMMKIT_TOO_LARGE;
  }

  Layout layout{};
  Extent extent;

 private:
  bool set_axis(int axis, int64_t size, int64_t stride) {
    return !__builtin_add_overflow(size, 0, &shape_[axis]) &&
           !__builtin_mul_overflow(size == 1 ? 0 : stride, layout.item_size, &strides_[axis]);
  }

  intptr_t shape_[2], strides_[2];
};

bool broadcasts_to(const gemmkit_matrix* x, const gemmkit_matrix& c) {
  return !x || ((x->rows == 1 || x->rows == c.rows) && (x->cols == 1 || x->cols == c.cols));
}

}  // namespace

gemmkit_status check_options(const gemmkit_options& options) {
  // A later version will accept this size too, and give its further fields their defaults.
  if (options.size != sizeof options) return GEMMKIT_BAD_OPTION;
  const bool valid =
      options.threads >= 0 && options.threads <= max_threads && options.strict >= -1 &&
      options.strict <= 1 && options.activation >= GEMMKIT_IDENTITY &&
      options.activation < activation_count &&
      (options.activation != GEMMKIT_CLAMP || options.low <= options.high) &&
      (options.activation != GEMMKIT_LEAKY_RELU || __builtin_isfinite(options.slope));
  return valid ? GEMMKIT_OK : GEMMKIT_BAD_OPTION;
}

gemmkit_status check_shapes(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  if (!a || !b || !c) return GEMMKIT_NULL_POINTER;
  if (a->cols != b->rows || a->rows != c->rows || b->cols != c->cols ||
      !broadcasts_to(options->bias, *c) || !broadcasts_to(options->residual, *c))
    return GEMMKIT_BAD_SHAPE;
  return GEMMKIT_OK;
}

gemmkit_status check_memory(const GemmArguments& arguments) {
  if (const gemmkit_status status = check_shapes(arguments)) return status;
  const auto& [a, b, c, options] = arguments;
  Extent scratch;
  if (options->workspace) {
    scratch.begin = reinterpret_cast<uintptr_t>(options->workspace);
    if (__builtin_add_overflow(scratch.begin, options->workspace_bytes, &scratch.end))
      return GEMMKIT_TOO_LARGE;
  }

  Footprint output;
  if (const gemmkit_status status = output.measure(*c)) return status;
  if (!output.extent.is_empty() && !has_distinct_elements(output.layout))
    return GEMMKIT_C_ALIASES_ITSELF;
  if (output.extent.meets(scratch)) return GEMMKIT_OVERLAP;

  const gemmkit_matrix* const inputs[] = {a, b, options->bias, options->residual};
  for (const gemmkit_matrix* matrix : inputs) {
    if (!matrix) continue;
    Footprint input;
    if (const gemmkit_status status = input.measure(*matrix)) return status;
    if (input.extent.meets(scratch) ||
        (input.extent.meets(output.extent) && !are_interleaved(input.layout, output.layout)))
      return GEMMKIT_OVERLAP;
  }

  // C's elements are distinct, so their number fits.
  Index work;
  return __builtin_mul_overflow(c->rows * c->cols, a->cols, &work) ? GEMMKIT_TOO_LARGE : GEMMKIT_OK;
}

gemmkit_status translate(const GemmArguments& arguments, Problem& problem, Epilogue& epilogue) {
  const auto& [a, b, c, options] = arguments;
  const gemmkit_matrix* const matrices[] = {a, b, c, options->bias, options->residual};
  for (const gemmkit_matrix* x : matrices)
    if (x && !has_known_type(*x)) return GEMMKIT_UNSUPPORTED_TYPES;
  const DType result = type_of(*c);
  const bool is_integer = is_integral(result);
  const TypeRule* rule =
      find_type_rule(is_integer ? Rules::int8 : Rules::floating, type_of(*a), type_of(*b), result);
  const auto is_addend = [&](const gemmkit_matrix* x) {
    return !x || is_in(type_of(*x), rule->addends);
  };
  if (!rule || !is_addend(options->bias) || !is_addend(options->residual))
    return GEMMKIT_UNSUPPORTED_TYPES;
  if ((!is_complex(result) && (options->alpha_imag != 0 || options->beta_imag != 0)) ||
      (is_integer && !(is_int32(options->alpha) && is_int32(options->beta))) ||
      ((is_integer || is_complex(result)) && options->activation != GEMMKIT_IDENTITY))
    return GEMMKIT_BAD_OPTION;

  problem = {.m = a->rows,
             .n = b->cols,
             .k = a->cols,
             .a = matrix_of(*a),
             .b = matrix_of(*b),
             .c = matrix_of(*c),
             .alpha = {options->alpha, options->alpha_imag},
             .beta = {options->beta, options->beta_imag},
             .conj_a = options->conj_a && is_complex(type_of(*a)),
             .conj_b = options->conj_b && is_complex(type_of(*b))};
  epilogue = {.bias = addend_of(options->bias),
              .residual = addend_of(options->residual),
              .scale = {},
              .activation = static_cast<Activation>(options->activation),
              .slope = options->slope,
              .low = options->low,
              .high = options->high};
  if (!epilogue.is_empty()) problem.epilogue = &epilogue;
  return GEMMKIT_OK;
}

}  // namespace gemmkit::capi
