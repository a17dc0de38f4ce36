#include "tuning/shape.h"

#include "core/knobs.h"
#include "core/type_rules.h"
#include "engine/prepack.h"
#include "problem/job.h"
#include "tuning/state.h"
#include "tuning/words.h"

namespace gemmkit::tuning {
namespace {

// Of one operand in elements, and of the whole product: no size in bytes can then overflow.
constexpr Index max_elements = Index{1} << 48;
constexpr Index max_work = Index{1} << 62;

constexpr std::string_view order_letters = "tnps";
constexpr const char* flag_names[] = {"0", "1"};
constexpr const char* operand_names[] = {"none", "a", "b", "ab"};
constexpr const char* spread_names[] = {"none", "col", "row", "one", "both"};
constexpr const char* lhs_code_names[] = {"none", "int8"};
constexpr const char* bits_names[] = {"0", "4", "8"};

// In the order of a line, where the layout comes before the types.
constexpr Field<Shape> shape_fields[] = {
    {"m", &Shape::m, 1, max_elements},
    {"n", &Shape::n, 1, max_elements},
    {"k", &Shape::k, 1, max_elements},
    {"batch_count", &Shape::batch_count, 1, max_elements},
    word_field("dtype_a", &Shape::dtype_a, dtype_names),
    word_field("dtype_b", &Shape::dtype_b, dtype_names),
    word_field("dtype_c", &Shape::dtype_c, dtype_names),
    word_field("broadcast", &Shape::broadcast, operand_names, 3),
    word_field("symmetric", &Shape::symmetric, flag_names),
    word_field("beta", &Shape::beta, flag_names),
    word_field("bias", &Shape::bias, spread_names, 3),
    word_field("activation", &Shape::activation, activation_names),
    word_field("residual", &Shape::residual, flag_names),
    word_field("scale", &Shape::scale, spread_names),
    word_field("zero_points", &Shape::zero_points, operand_names),
    word_field("zero_point_vectors", &Shape::zero_point_vectors, operand_names),
    word_field("mapped", &Shape::mapped, flag_names),
    word_field("bits", &Shape::bits, bits_names),
    word_field("offsets", &Shape::offsets, flag_names),
    word_field("activations", &Shape::activations, lhs_code_names),
    word_field("strict", &Shape::strict, flag_names),
    {"lda", &Shape::lda, 0, max_elements},
    {"ldb", &Shape::ldb, 0, max_elements},
    {"ldc", &Shape::ldc, 0, max_elements},
    {"group", &Shape::group, 0, max_elements},
    {"threads", &Shape::threads, 0, max_threads},
};

// A Job has made every dimension of length 1 contiguous, so a plain vector is row-major.
Order order_of(const Matrix& matrix, Index rows, Index cols, Index& leading) {
  const Index size = size_of(matrix.type);
  const auto has_lines = [&](Index step, Index stride, Index lines, Index length) {
    if (step != size) return false;
    if (lines == 1) return true;
    const Index elements = stride >> std::countr_zero(uint64_t(size));
    if (stride & (size - 1) || elements < length) return false;
    leading = elements == length ? 0 : elements;
    return true;
  };
  if (has_lines(matrix.col_stride, matrix.row_stride, rows, cols)) return row_major;
  return has_lines(matrix.row_stride, matrix.col_stride, cols, rows) ? column_major : scattered;
}

Spread spread_of(const Matrix& vector, Spread if_constant) {
  if (!vector.data) return absent;
  return vector.row_stride ? per_row : vector.col_stride ? per_col : if_constant;
}

bool is_shared(const Job& job, Index StackAxis::* operand) {
  for (int axis = 0; axis < job.stack_rank; ++axis)
    if (job.outer(axis).size > 1 && job.outer(axis).*operand != 0) return false;
  return job.inner.*operand == 0;
}

bool has_mirrored_layouts(const Shape& s) {
  return s.m == s.n && s.lda == s.ldb && s.dtype_a == s.dtype_b &&
         s.layout[0] + s.layout[1] == row_major + column_major && s.broadcast == shares_nothing &&
         (s.lda || min(s.m, s.k) > 1);
}

Byte placeholders[3];  // The addresses of a Problem that is never run.

// A, B or C, and its stride along the stack.
Matrix operand_of(const Shape& shape, int which, Index rows, Index cols, Index& next) {
  const Index order = shape.layout[which];
  const auto type = DType(which == 0 ? shape.dtype_a : which == 1 ? shape.dtype_b : shape.dtype_c);
  if (order == column_major) swap(rows, cols);
  const Index given = which == 0 ? shape.lda : which == 1 ? shape.ldb : shape.ldc;
  const Index leading = given ? given : cols;
  const Index size = size_of(type);
  if (leading < cols)
    throw std::invalid_argument(std::string("ld") + "abc"[which] + " is less than " +
                                std::to_string(cols));
  if (saturating_product(saturating_product(rows, leading), shape.batch_count) > max_elements)
    throw std::invalid_argument(std::string(1, "ABC"[which]) + " is too large");

  if (order == prepacked) return {placeholders + which, 0, 0, type};
  const bool is_shared = which < 2 && shape.broadcast == which + 1;
  const Index step = order == scattered ? -2 * size : size;
  // Without a gap, a stack that shares an operand would be folded into one product.
  const Index gap = shape.broadcast || shape.layout[0] == prepacked || shape.layout[1] == prepacked
                        ? cache_line
                        : 0;
  next = is_shared ? 0 : rows * leading * magnitude(step) + gap;
  const Matrix matrix{placeholders + which, leading * step, step, type};
  return order == column_major ? matrix.transposed() : matrix;
}

Epilogue epilogue_of(const Shape& shape, const Matrix& c) {
  const auto vector = [](Index spread, DType type) {
    return Matrix{spread ? placeholders : nullptr, spread == per_row ? size_of(type) : 0,
                  spread == per_col ? size_of(type) : 0, type};
  };
  const bool has_two_scales = shape.scale == per_row_and_col;
  return {.bias = vector(shape.bias, shape.scale ? DType::i32 : c.type),
          .residual = shape.residual ? c : Matrix{},
          .scale = vector(has_two_scales ? Index(per_row) : shape.scale, DType::f32),
          .second_scale = vector(has_two_scales ? per_col : absent, DType::f32),
          .a_zero_points = vector(shape.zero_point_vectors & 1 ? per_row : absent, DType::i32),
          .b_zero_points = vector(shape.zero_point_vectors & 2 ? per_col : absent, DType::i32),
          .activation = Activation(shape.activation),
          .visitor = shape.mapped ? &idle_map : nullptr};
}

}  // namespace

std::optional<Shape> shape_of(const Problem& problem, const Machine& machine, int threads,
                              bool strict) {
  const Job job(problem, machine, strict);
  if (!job.kernels || !job.has_sum() || problem.c_part != Triangle::all || job.is_scattered())
    return std::nullopt;
  Shape s{.m = job.m, .n = job.n, .k = job.k, .batch_count = job.products, .threads = threads};
  s.layout[0] = job.packed_a ? prepacked : order_of(job.a, job.m, job.k, s.lda);
  s.layout[1] = job.packed_b ? prepacked : order_of(job.b, job.k, job.n, s.ldb);
  s.layout[2] = order_of(job.c, job.m, job.n, s.ldc);
  s.dtype_a = int(problem.a.type);
  s.dtype_b = int(problem.b.type);
  s.dtype_c = int(problem.c.type);
  s.beta = !job.beta.is_zero();
  s.strict = strict;
  if (job.products > 1)
    s.broadcast = job.packed_a && !job.packed_b   ? shares_a
                  : is_shared(job, &StackAxis::b) ? shares_b
                  : is_shared(job, &StackAxis::a) ? shares_a
                                                  : shares_nothing;
  if (const Packed* weights = job.packed_b; weights && weights->bits) {
    s.bits = weights->bits / 4;
    s.group = weights->group;
    s.offsets = !weights->is_symmetric();
    s.activations = weights->quantizes_lhs;
  }
  if (const Epilogue* e = job.epilogue) {
    s.bias = spread_of(e->bias, per_col);
    s.activation = int(e->activation);
    s.residual = e->residual.data != nullptr;
    s.scale = e->second_scale.data ? per_row_and_col : spread_of(e->scale, single);
    s.zero_points = (job.a_zero_point != 0) + 2 * (job.b_zero_point != 0);
    s.zero_point_vectors = !!e->a_zero_points.data + 2 * !!e->b_zero_points.data;
    s.mapped = e->visitor != nullptr;
  }
  if (job.a.data == job.b.data)
    s.symmetric = has_mirrored_layouts(s) && job.inner.a == job.inner.b && job.stack_rank == 0;
  return s;
}

std::string spell(const Shape& shape) {
  const char layout[] = {order_letters[shape.layout[0]], order_letters[shape.layout[1]],
                         order_letters[shape.layout[2]], 0};
  char text[std::size(shape_fields) * 40];  // A name, and up to 20 characters of its value.
  WordWriter write(text, sizeof text);
  for (const Field<Shape>& field : shape_fields) {
    if (field.value == &Shape::dtype_a) write("layout", layout);
    if (field.words == dtype_names || shape.*field.value != Shape{}.*field.value)
      field.show(shape, write);
  }
  return text;
}

bool read_field(Shape& shape, std::string_view name, std::string_view value) {
  if (name != "layout") return read_field(shape, shape_fields, name, value);
  if (value.size() != 3 || value.find_first_not_of(order_letters) != value.npos ||
      value[2] == order_letters[prepacked])
    refuse_value(name, "three letters such as ttt or tnt", value);
  for (int which = 0; which < 3; ++which) shape.layout[which] = order_letters.find(value[which]);
  return true;
}

Shape read_shape(std::string_view record) {
  Shape shape;
  for_each_pair(token_of(record), [&](Token name, Token value) {
    if (read_field(shape, view_of(name), view_of(value))) return true;
    throw std::invalid_argument(in_quotes(view_of(name)) + " is no field of a shape");
  });
  return shape;
}

ProblemKey key_of(const Shape& shape, const Machine& machine) {
  const Index m = shape.m;
  const Index n = shape.n;
  const Index k = shape.k;
  if (!m || !n || !k) throw std::invalid_argument("an entry needs m, n and k");
  if (saturating_product(saturating_product(m, n), saturating_product(k, shape.batch_count)) >
      max_work)
    throw std::invalid_argument("batch_count * m * n * k is too large");
  if (shape.symmetric && !has_mirrored_layouts(shape))
    throw std::invalid_argument("symmetric needs a B with the sizes, type and layout of A.T");

  StackAxis stack{.size = shape.batch_count};
  Problem p{.m = m,
            .n = n,
            .k = k,
            .a = operand_of(shape, 0, m, k, stack.a),
            .b = operand_of(shape, 1, k, n, stack.b),
            .c = operand_of(shape, 2, m, n, stack.c),
            .beta = {double(shape.beta)},
            .a_zero_point = shape.zero_points & 1 ? 1 : 0,
            .b_zero_point = shape.zero_points & 2 ? 1 : 0,
            .stack = &stack,
            .stack_rank = shape.batch_count > 1};
  if (shape.symmetric) p.b.data = p.a.data;
  if (shape.residual) stack.residual = stack.c;
  const Epilogue epilogue = epilogue_of(shape, p.c);
  if (!epilogue.is_empty()) p.epilogue = &epilogue;

  const int bits = 4 * int(shape.bits);
  Packed a{.depth = k, .width = m, .type = p.a.type};
  Packed b{.depth = k,
           .width = n,
           .type = p.b.type,
           .bits = bits,
           .group = shape.group,
           .has_offsets = shape.offsets != 0,
           .quantizes_lhs = shape.activations != 0};
  if (shape.layout[0] == prepacked) p.packed_a = &a;
  if (shape.layout[1] == prepacked) p.packed_b = &b;
  if ((p.packed_a && !lay_out(a, machine)) || (p.packed_b ? !lay_out(b, machine) : bits != 0))
    throw std::invalid_argument("no prepacked operand has this type, bits and group");
  return ProblemKey(p);
}

}  // namespace gemmkit::tuning
