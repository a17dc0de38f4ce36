#include "capi/request.h"

#include "core/type_rules.h"
#include "runtime/float_env.h"

namespace gemmkit::capi {
namespace {

static_assert(GEMMKIT_CLAMP == static_cast<int>(Activation::clamp) &&
              GEMMKIT_TANH == static_cast<int>(Activation::tanh));
constexpr int activation_count = sizeof activation_names / sizeof *activation_names;

constexpr DType types[] = {DType::f32,  DType::f64, DType::f16, DType::bf16, DType::c64,
                           DType::c128, DType::i8,  DType::u8,  DType::i32};
DType type_of(const gemmkit_matrix& x) { return types[x.type - GEMMKIT_FLOAT32]; }

constexpr gemmkit_stack lone_product{1, 0, 0, 0, 0};
const gemmkit_stack& stack_of(const gemmkit_options& options) {
  return options.stack ? *options.stack : lone_product;
}

Matrix addend_of(const gemmkit_matrix* x) {
  if (!x) return {};
  Matrix repeated = matrix_of(*x);
  if (x->cols == 1) repeated.col_stride = 0;
  return repeated;
}

bool is_int32(double x) { return x >= INT32_MIN && x <= INT32_MAX && x == static_cast<int32_t>(x); }

bool holds(DType type, int64_t value) {
  return type == DType::i8   ? value == int8_t(value)
         : type == DType::u8 ? value == uint8_t(value)
                             : value == 0;
}

bool repeats_to(const gemmkit_matrix* x, int64_t rows, int64_t cols) {
  return !x || ((x->rows == 1 || x->rows == rows) && (x->cols == 1 || x->cols == cols));
}

// Null unless gemmkit_pack made it just so.
const PackedHeader* header_of(const gemmkit_matrix& x) {
  const auto* header = static_cast<const PackedHeader*>(x.data);
  if (!header || reinterpret_cast<uintptr_t>(header) % cache_line || header->self != header)
    return nullptr;
  const Packed& packed = header->packed;
  const bool has_shape = (header->is_lhs ? x.cols : x.rows) == packed.depth &&
                         (header->is_lhs ? x.rows : x.cols) == packed.width;
  return has_shape ? header : nullptr;
}

bool read_factor(const gemmkit_matrix& x, bool is_lhs, Matrix& matrix, const Packed*& packed) {
  if (has_element_type(x)) {
    matrix = matrix_of(x);
    return true;
  }
  const PackedHeader* header = x.type == GEMMKIT_PACKED ? header_of(x) : nullptr;
  if (!header || header->is_lhs != is_lhs) return false;
  packed = &header->packed;
  matrix = make_matrix(nullptr, packed->type, x.rows, x.cols, 0, 0);
  return true;
}

}  // namespace
}  // namespace gemmkit::capi

// <new> is not to be had here.
inline void* operator new(size_t, gemmkit::RowMap* place) { return place; }

namespace gemmkit::capi {

bool has_element_type(const gemmkit_matrix& x) {
  return x.type >= GEMMKIT_FLOAT32 && x.type <= GEMMKIT_INT32;
}

Matrix matrix_of(const gemmkit_matrix& x) {
  return make_matrix(x.data, type_of(x), x.rows, x.cols, x.row_stride, x.col_stride);
}

gemmkit_status Footprint::measure(const gemmkit_matrix& x, int64_t count, int64_t step) {
  if (x.rows < 0 || x.cols < 0 || count < 0) return GEMMKIT_BAD_SHAPE;
  if (x.type == GEMMKIT_PACKED) {
    const PackedHeader* header = header_of(x);
    if (!header) return x.data ? GEMMKIT_UNSUPPORTED_TYPES : GEMMKIT_NULL_POINTER;
    const auto* first = static_cast<const Byte*>(x.data);
    layout = {first, 0, shape_, strides_, header->packed.data + header->packed.bytes - first};
    return find_extent(layout, extent) ? GEMMKIT_OK : GEMMKIT_TOO_LARGE;
  }
  if (!has_element_type(x)) return GEMMKIT_UNSUPPORTED_TYPES;
  if (x.rows == 0 || x.cols == 0 || count == 0) return GEMMKIT_OK;
  if (!x.data) return GEMMKIT_NULL_POINTER;
  layout = {static_cast<const Byte*>(x.data), count > 1 ? 3 : 2, shape_, strides_,
            size_of(type_of(x))};
  const bool fits = set_axis(0, x.rows, x.row_stride) && set_axis(1, x.cols, x.col_stride) &&
                    set_axis(2, count, step) && find_extent(layout, extent);
  return fits ? GEMMKIT_OK : GEMMKIT_TOO_LARGE;
}

bool Footprint::set_axis(int axis, int64_t size, int64_t stride) {
  return !__builtin_add_overflow(size, 0, &shape_[axis]) &&
         !__builtin_mul_overflow(size == 1 ? 0 : stride, layout.item_size, &strides_[axis]);
}

gemmkit_status read_options(const gemmkit_options* given, gemmkit_options& options) {
  options = GEMMKIT_OPTIONS_INIT;
  if (!given) return GEMMKIT_OK;
  if (given->size != sizeof options) return GEMMKIT_BAD_OPTION;
  __builtin_memcpy(&options, given, sizeof options);
  const bool valid =
      options.threads >= 0 && options.threads <= max_threads && options.strict >= -1 &&
      options.strict <= 1 && options.activation >= GEMMKIT_IDENTITY &&
      options.activation < activation_count &&
      (options.activation != GEMMKIT_CLAMP || options.low <= options.high) &&
      (options.activation != GEMMKIT_LEAKY_RELU || __builtin_isfinite(options.slope)) &&
      (options.scale || !(options.second_scale || options.a_zero_point || options.b_zero_point ||
                          options.zero_point));
  return valid ? GEMMKIT_OK : GEMMKIT_BAD_OPTION;
}

gemmkit_status check_shapes(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  if (!a || !b || !c) return GEMMKIT_NULL_POINTER;
  bool agree = a->cols == b->rows && a->rows == c->rows && b->cols == c->cols &&
               repeats_to(options->a_zero_point, c->rows, 1) &&
               repeats_to(options->b_zero_point, 1, c->cols);
  const gemmkit_matrix* const addends[] = {options->bias, options->residual, options->scale,
                                           options->second_scale};
  for (const gemmkit_matrix* x : addends) agree &= repeats_to(x, c->rows, c->cols);
  return agree ? GEMMKIT_OK : GEMMKIT_BAD_SHAPE;
}

gemmkit_status measure_operand(const GemmArguments& arguments, int which, Footprint& footprint) {
  const auto& [a, b, c, o] = arguments;
  const gemmkit_stack& stack = stack_of(*o);
  const gemmkit_matrix* const matrices[max_operands] = {
      c, a, b, o->residual, o->bias, o->scale, o->second_scale, o->a_zero_point, o->b_zero_point};
  const int64_t steps[max_operands] = {stack.c_step, stack.a_step, stack.b_step,
                                       stack.residual_step};
  return matrices[which] ? footprint.measure(*matrices[which], stack.count, steps[which])
                         : GEMMKIT_OK;
}

bool find_workspace(const gemmkit_options& options, Extent& extent) {
  extent.begin = reinterpret_cast<uintptr_t>(options.workspace);
  return !__builtin_add_overflow(extent.begin, options.workspace ? options.workspace_bytes : 0,
                                 &extent.end);
}

gemmkit_status check_memory(const GemmArguments& arguments) {
  if (const gemmkit_status status = check_shapes(arguments)) return status;
  const auto& [a, b, c, options] = arguments;
  Extent scratch;
  if (!find_workspace(*options, scratch)) return GEMMKIT_TOO_LARGE;
  if (c->type == GEMMKIT_PACKED) return GEMMKIT_UNSUPPORTED_TYPES;

  Footprint output;
  if (const gemmkit_status status = measure_operand(arguments, 0, output)) return status;
  if (!output.extent.is_empty() && !has_distinct_elements(output.layout))
    return GEMMKIT_C_ALIASES_ITSELF;
  if (output.extent.meets(scratch)) return GEMMKIT_OVERLAP;
  for (int which = 1; which < (options->scale ? max_operands : 5); ++which) {
    Footprint input;
    if (const gemmkit_status status = measure_operand(arguments, which, input)) return status;
    if (input.extent.meets(scratch) ||
        (input.extent.meets(output.extent) && !are_interleaved(input.layout, output.layout)))
      return GEMMKIT_OVERLAP;
  }

  const Index elements =
      saturating_product(saturating_product(c->rows, c->cols), stack_of(*options).count);
  return saturating_product(elements, a->cols) == largest_index ? GEMMKIT_TOO_LARGE : GEMMKIT_OK;
}

gemmkit_status TranslatedProduct::translate(const GemmArguments& arguments) {
  const auto& [a, b, c, options] = arguments;
  Problem& p = problem;
  if (!has_element_type(*c) || !read_factor(*a, true, p.a, p.packed_a) ||
      !read_factor(*b, false, p.b, p.packed_b))
    return GEMMKIT_UNSUPPORTED_TYPES;
  const DType result = type_of(*c);
  const bool is_integer = is_integral(result) || options->scale;
  const Rules rules = options->scale ? Rules::requant : is_integer ? Rules::int8 : Rules::floating;
  const TypeRule* rule = find_type_rule(rules, p.a.type, p.b.type, result);
  const auto is_addend = [&](const gemmkit_matrix* x) {
    return !x || (has_element_type(*x) && is_in(type_of(*x), rule->addends));
  };
  if (!rule || !is_addend(options->bias) || !is_addend(options->residual))
    return GEMMKIT_UNSUPPORTED_TYPES;
  if ((!is_complex(result) && (options->alpha_imag != 0 || options->beta_imag != 0)) ||
      (is_integer && !(is_int32(options->alpha) && is_int32(options->beta))) ||
      ((is_integer || is_complex(result)) && options->activation != GEMMKIT_IDENTITY))
    return GEMMKIT_BAD_OPTION;

  p.m = a->rows;
  p.n = b->cols;
  p.k = a->cols;
  p.c = matrix_of(*c);
  p.alpha = {options->alpha, options->alpha_imag};
  p.beta = {options->beta, options->beta_imag};
  p.conj_a = options->conj_a && is_complex(p.a.type);
  p.conj_b = options->conj_b && is_complex(p.b.type);
  epilogue_.bias = addend_of(options->bias);
  epilogue_.residual = addend_of(options->residual);
  epilogue_.activation = static_cast<Activation>(options->activation);
  epilogue_.slope = options->slope;
  epilogue_.low = options->low;
  epilogue_.high = options->high;
  if (options->scale)
    if (const gemmkit_status status = add_requantization(*options)) return status;
  if (const gemmkit_stack& stack = stack_of(*options); stack.count != 1) {
    // Unsigned, since an empty stack may have any steps.
    const auto bytes = [](uint64_t step, const Matrix& x) {
      return x.data ? Index(step * size_of(x.type)) : 0;
    };
    stack_ = {stack.count, bytes(stack.a_step, p.a), bytes(stack.b_step, p.b),
              bytes(stack.c_step, p.c), bytes(stack.residual_step, epilogue_.residual)};
    p.stack = &stack_;
    p.stack_rank = 1;
  }
  if (options->map) epilogue_.visitor = new (&map_) RowMap(p, options->map, options->map_context);
  if (!epilogue_.is_empty()) p.epilogue = &epilogue_;
  return GEMMKIT_OK;
}

gemmkit_status TranslatedProduct::add_requantization(const gemmkit_options& options) {
  const auto is = [](const gemmkit_matrix* x, gemmkit_type type) { return !x || x->type == type; };
  if (!is(options.scale, GEMMKIT_FLOAT32) || !is(options.second_scale, GEMMKIT_FLOAT32) ||
      !is(options.a_zero_point, GEMMKIT_INT32) || !is(options.b_zero_point, GEMMKIT_INT32))
    return GEMMKIT_UNSUPPORTED_TYPES;
  epilogue_.scale = addend_of(options.scale);
  epilogue_.second_scale = addend_of(options.second_scale);
  epilogue_.zero_point = static_cast<int32_t>(options.zero_point);
  const auto read = [](const gemmkit_matrix* x, DType type, int32_t& single, Matrix& vector) {
    if (!x || !x->data || x->rows != 1 || x->cols != 1) {
      vector = addend_of(x);
      return true;
    }
    __builtin_memcpy(&single, x->data, sizeof single);
    return holds(type, single);
  };
  Problem& p = problem;
  const bool is_valid =
      p.alpha.is_one() && p.beta.is_zero() && !options.residual &&
      holds(p.c.type, options.zero_point) &&
      read(options.a_zero_point, p.a.type, p.a_zero_point, epilogue_.a_zero_points) &&
      read(options.b_zero_point, p.b.type, p.b_zero_point, epilogue_.b_zero_points);
  return is_valid ? GEMMKIT_OK : GEMMKIT_BAD_OPTION;
}

Byte* LentMeans::reserve(Index bytes) {
  return aligned_within(options_.workspace, options_.workspace_bytes, bytes);
}

// Each worker has a fixed run of tasks, which takes no atomic operation.
void LentMeans::run(int workers, Index tasks, Task task, const void* context) {
  const runtime::FloatMode mode = runtime::float_mode();
  auto work = [&](int worker) {
    const runtime::FloatMode own = runtime::exchange_float_mode(mode);
    for (Index index = tasks * worker / workers; index < tasks * (worker + 1) / workers; ++index)
      task(context, index, worker);
    runtime::exchange_float_mode(own);
  };
  if (workers == 1) return work(0);
  const gemmkit_task body = [](void* argument, int32_t worker) {
    (*static_cast<decltype(work)*>(argument))(worker);
  };
  options_.parallel_for(workers, body, &work, options_.parallel_context);
}

}  // namespace gemmkit::capi
