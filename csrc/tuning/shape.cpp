#include "tuning/shape.h"

#include <bit>
#include <span>
#include <stdexcept>

#include "core/knobs.h"
#include "core/type_rules.h"
#include "engine/prepack.h"
#include "plan/job.h"
#include "tuning/words.h"

namespace gemmkit::tuning {
namespace {

// Of one operand in elements, and of the whole product: no size in bytes can then overflow.
constexpr Index max_elements = Index{1} << 48, max_work = Index{1} << 62;

constexpr std::string_view order_letters = "tnps";
constexpr const char* flag_names[] = {"0", "1"};
constexpr const char* operand_names[] = {"none", "a", "b", "ab"};
constexpr const char* spread_names[] = {"none", "col", "row", "one"};
constexpr const char* bits_names[] = {"0", "4", "8"};

struct WordField {
  const char* name;
  Trait trait;
  std::span<const char* const> words;
};
constexpr WordField word_fields[] = {
    {"dtype_a", Trait::dtype_a, dtype_names},
    {"dtype_b", Trait::dtype_b, dtype_names},
    {"dtype_c", Trait::dtype_c, dtype_names},
    {"broadcast", Trait::broadcast, {operand_names, 3}},
    {"symmetric", Trait::symmetric, flag_names},
    {"beta", Trait::beta, flag_names},
    {"bias", Trait::bias, {spread_names, 3}},
    {"activation", Trait::activation, activation_names},
    {"residual", Trait::residual, flag_names},
    {"scale", Trait::scale, spread_names},
    {"zero_points", Trait::zero_points, operand_names},
    {"bits", Trait::bits, bits_names},
    {"strict", Trait::strict, flag_names},
};

struct NumberField {
  const char* name;
  Index Shape::* value;
  Index lowest, highest;
};
constexpr int size_count = 4;  // These come first on a line, and the others last.
constexpr NumberField number_fields[] = {
    {"m", &Shape::m, 1, max_elements},
    {"n", &Shape::n, 1, max_elements},
    {"k", &Shape::k, 1, max_elements},
    {"batch_count", &Shape::batch_count, 1, max_elements},
    {"lda", &Shape::lda, 0, max_elements},
    {"ldb", &Shape::ldb, 0, max_elements},
    {"ldc", &Shape::ldc, 0, max_elements},
    {"group", &Shape::group, 0, max_elements},
    {"threads", &Shape::threads, 0, max_threads},
};

Trait of_operand(Trait first, int which) { return Trait(int(first) + which); }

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
    if (job.stack[axis].size > 1 && job.stack[axis].*operand != 0) return false;
  return job.inner.*operand == 0;
}

bool has_mirrored_layouts(const Shape& s) {
  return s.m == s.n && s.lda == s.ldb && s[Trait::dtype_a] == s[Trait::dtype_b] &&
         s[Trait::layout_a] + s[Trait::layout_b] == row_major + column_major &&
         s[Trait::broadcast] == shares_nothing && (s.lda || min(s.m, s.k) > 1);
}

Byte placeholders[3];  // The addresses of a Problem that is never run.

// A, B or C, and its stride along the stack.
Matrix operand_of(const Shape& shape, int which, Index rows, Index cols, Index& next) {
  const int order = shape[of_operand(Trait::layout_a, which)];
  const auto type = DType(shape[of_operand(Trait::dtype_a, which)]);
  if (order == column_major) swap(rows, cols);
  const Index given = which == 0 ? shape.lda : which == 1 ? shape.ldb : shape.ldc;
  const Index leading = given ? given : cols, size = size_of(type);
  if (leading < cols)
    throw std::invalid_argument(std::string("ld") + "abc"[which] + " is less than " +
                                std::to_string(cols));
  if (saturating_product(saturating_product(rows, leading), shape.batch_count) > max_elements)
    throw std::invalid_argument(std::string(1, "ABC"[which]) + " is too large");

  if (order == prepacked) return {placeholders + which, 0, 0, type};
  const bool is_shared = which < 2 && shape[Trait::broadcast] == which + 1;
  const Index step = order == scattered ? -2 * size : size;
  // Without a gap, a stack that shares an operand would be folded into one product.
  const Index gap = shape[Trait::broadcast] || shape[Trait::layout_a] == prepacked ||
                            shape[Trait::layout_b] == prepacked
                        ? cache_line
                        : 0;
  next = is_shared ? 0 : rows * leading * magnitude(step) + gap;
  const Matrix matrix{placeholders + which, leading * step, step, type};
  return order == column_major ? matrix.transposed() : matrix;
}

Epilogue epilogue_of(const Shape& shape, const Matrix& c) {
  const auto vector = [&](Trait trait, DType type) {
    const int spread = shape[trait];
    return Matrix{spread ? placeholders : nullptr, spread == per_row ? size_of(type) : 0,
                  spread == per_col ? size_of(type) : 0, type};
  };
  return {.bias = vector(Trait::bias, shape[Trait::scale] ? DType::i32 : c.type),
          .residual = shape[Trait::residual] ? c : Matrix{},
          .scale = vector(Trait::scale, DType::f32),
          .activation = Activation(shape[Trait::activation])};
}

}  // namespace

std::optional<Shape> shape_of(const Problem& problem, const Machine& machine, int threads,
                              bool strict) {
  const Job job(problem, machine, strict);
  if (!job.kernels || !job.has_sum() || problem.c_part != Triangle::all) return std::nullopt;
  Shape s{.m = job.m, .n = job.n, .k = job.k, .batch_count = job.products, .threads = threads};
  s.set(Trait::layout_a, job.packed_a ? prepacked : order_of(job.a, job.m, job.k, s.lda));
  s.set(Trait::layout_b, job.packed_b ? prepacked : order_of(job.b, job.k, job.n, s.ldb));
  s.set(Trait::layout_c, order_of(job.c, job.m, job.n, s.ldc));
  s.set(Trait::dtype_a, int(problem.a.type));
  s.set(Trait::dtype_b, int(problem.b.type));
  s.set(Trait::dtype_c, int(problem.c.type));
  s.set(Trait::beta, !job.beta.is_zero());
  s.set(Trait::strict, strict);
  if (job.products > 1)
    s.set(Trait::broadcast, job.packed_a && !job.packed_b   ? shares_a
                            : is_shared(job, &StackAxis::b) ? shares_b
                            : is_shared(job, &StackAxis::a) ? shares_a
                                                            : shares_nothing);
  if (const Packed* packed = job.packed_b; packed && packed->bits) {
    s.set(Trait::bits, packed->bits / 4);
    s.group = packed->group;
  }
  if (const Epilogue* e = job.epilogue) {
    s.set(Trait::bias, spread_of(e->bias, per_col));
    s.set(Trait::activation, int(e->activation));
    s.set(Trait::residual, e->residual.data != nullptr);
    s.set(Trait::scale, spread_of(e->scale, single));
    s.set(Trait::zero_points, (job.a_zero_point != 0) + 2 * (job.b_zero_point != 0));
  }
  if (job.a.data == job.b.data)
    s.set(Trait::symmetric,
          has_mirrored_layouts(s) && job.inner.a == job.inner.b && job.stack_rank == 0);
  return s;
}

std::string spell(const Shape& shape) {
  std::string text;
  const auto add = [&](const char* name, const std::string& value) {
    text.append(text.empty() ? "" : " ").append(name).append("=").append(value);
  };
  const auto add_numbers = [&](std::span<const NumberField> fields) {
    for (const NumberField& field : fields)
      if (shape.*field.value != Shape{}.*field.value)
        add(field.name, std::to_string(shape.*field.value));
  };
  add_numbers(std::span(number_fields).first(size_count));
  add("layout", {order_letters[shape[Trait::layout_a]], order_letters[shape[Trait::layout_b]],
                 order_letters[shape[Trait::layout_c]]});
  for (const WordField& field : word_fields)
    if (shape[field.trait] || field.trait <= Trait::dtype_c)
      add(field.name, field.words[shape[field.trait]]);
  add_numbers(std::span(number_fields).subspan(size_count));
  return text;
}

bool read_field(Shape& shape, std::string_view name, std::string_view value) {
  if (name == "layout") {
    if (value.size() != 3 || value.find_first_not_of(order_letters) != value.npos ||
        value[2] == order_letters[prepacked])
      refuse_value(name, "three letters such as ttt or tnt", value);
    for (int which = 0; which < 3; ++which)
      shape.set(of_operand(Trait::layout_a, which), order_letters.find(value[which]));
    return true;
  }
  for (const WordField& field : word_fields)
    if (name == field.name)
      return shape.set(field.trait, read_word(name, value, field.words)), true;
  for (const NumberField& field : number_fields)
    if (name == field.name)
      return shape.*field.value = read_number(name, value, field.lowest, field.highest), true;
  return false;
}

Shape read_shape(std::string_view record) {
  Shape shape;
  for (Token rest = token_of(record); !rest.is_empty();) {
    Token value = rest.take(' ');
    const std::string_view name = view_of(value.take('='));
    if (!read_field(shape, name, view_of(value)))
      throw std::invalid_argument(in_quotes(name) + " is no field of a shape");
  }
  return shape;
}

ProblemKey key_of(const Shape& shape, const Machine& machine) {
  const Index m = shape.m, n = shape.n, k = shape.k;
  if (!m || !n || !k) throw std::invalid_argument("an entry needs m, n and k");
  if (saturating_product(saturating_product(m, n), saturating_product(k, shape.batch_count)) >
      max_work)
    throw std::invalid_argument("batch_count * m * n * k is too large");
  if (shape[Trait::symmetric] && !has_mirrored_layouts(shape))
    throw std::invalid_argument("symmetric needs a B with the sizes, type and layout of A.T");

  StackAxis stack{.size = shape.batch_count};
  Problem p{.m = m,
            .n = n,
            .k = k,
            .a = operand_of(shape, 0, m, k, stack.a),
            .b = operand_of(shape, 1, k, n, stack.b),
            .c = operand_of(shape, 2, m, n, stack.c),
            .beta = {double(shape[Trait::beta])},
            .a_zero_point = shape[Trait::zero_points] & 1,
            .b_zero_point = shape[Trait::zero_points] >> 1,
            .stack = &stack,
            .stack_rank = shape.batch_count > 1};
  if (shape[Trait::symmetric]) p.b.data = p.a.data;
  if (shape[Trait::residual]) stack.residual = stack.c;
  const Epilogue epilogue = epilogue_of(shape, p.c);
  if (!epilogue.is_empty()) p.epilogue = &epilogue;

  const int bits = 4 * shape[Trait::bits];
  Packed a{.depth = k, .width = m, .type = p.a.type};
  Packed b{.depth = k, .width = n, .type = p.b.type, .bits = bits, .group = shape.group};
  if (shape[Trait::layout_a] == prepacked) p.packed_a = &a;
  if (shape[Trait::layout_b] == prepacked) p.packed_b = &b;
  if ((p.packed_a && !lay_out(a, machine)) || (p.packed_b ? !lay_out(b, machine) : bits != 0))
    throw std::invalid_argument("no prepacked operand has this type, bits and group");
  return ProblemKey(p);
}

}  // namespace gemmkit::tuning
