#include "case.h"

#include "engine/prepack.h"

namespace gemmkit::conformance {
namespace {

bool is_8_bit(DType type) { return type == DType::i8 || type == DType::u8; }
bool can_be_packed(DType type) { return !is_integral(type) || is_8_bit(type); }

int32_t random_zero_point(DType type, Random& random) {
  return static_cast<int32_t>(type == DType::i8 ? random.between(-128, 127)
                                                : random.between(0, 255));
}

}  // namespace

using enum DType;

// clang-format off
const Types all_types[] = {
    {f32, f32, f32}, {f64, f64, f64}, {f32, f32, f32}, {f64, f64, f64},  // Twice as often.
    {f16, f16, f16}, {bf16, bf16, bf16}, {bf16, bf16, f32}, {f32, f16, f32}, {f32, bf16, f32},
    {f16, f32, f32}, {f32, f64, f64}, {f64, f16, f64}, {i16, f32, f32},
    {c64, c64, c64}, {c128, c128, c128}, {f32, c64, c64}, {c128, c64, c128},
    {f32, f32, f32, 8}, {f32, f32, f32, 4},
    {i8, i8, i32}, {i8, u8, i32}, {u8, i8, i32}, {u8, u8, i32},
    {u8, i8, i8, 0, true}, {i8, u8, u8, 0, true}, {i8, i8, f32, 0, true},
    {boolean, boolean, boolean}, {i8, i8, i8}, {i16, i16, i16}, {i32, i32, i32}, {u16, i32, i32},
    {i64, i64, i64}, {i32, u32, i64},
};
// clang-format on
const int type_count = sizeof all_types / sizeof *all_types;

Case::Case(Types types, Shape shape, bool plain, Random& random, const Platform& platform)
    : types_(types), plain_(plain), random_(random), platform_(platform) {
  const auto [m, n, k, symmetric, c_part] = shape;
  problem_.m = m;
  problem_.n = n;
  problem_.k = k;
  problem_.c_part = c_part;
  if (types.quantized_bits)
    packing_ = Packing::quantized;
  else if (!plain && !symmetric && can_be_packed(types.a) && can_be_packed(types.b) &&
           random.one_in(4))
    packing_ = random.one_in(3) ? Packing::lhs : Packing::rhs;

  const Index work = (m + 1) * (n + 1) * (k + 1);
  if (!plain && work < 5000 && random.one_in(m == n && n == k ? 1 : 4)) {
    problem_.stack_rank = static_cast<int>(random.between(1, 2));
    problem_.stack = stack_;
    for (int axis = 0; axis < problem_.stack_rank; ++axis) stack_[axis].size = random.between(1, 5);
    if (work < 1000 && random.one_in(4))
      stack_[problem_.stack_rank - 1].size = random.between(6, 40);
  }
  choose_scalars();
  if (symmetric) {
    problem_.alpha = {0.7};
    problem_.beta = {0};
  }

  problem_.a =
      make_matrix(for_a, types.a, m, k, packing_ == Packing::lhs ? nullptr : &StackAxis::a);
  if (symmetric ||
      (m == n && types.a == types.b && packing_ == Packing::none && !plain && random.one_in(2))) {
    problem_.b = problem_.a.transposed();
    for (StackAxis& axis : stack_) axis.b = axis.a;
  } else {
    problem_.b =
        make_matrix(for_b, types.b, k, n, packing_ >= Packing::rhs ? nullptr : &StackAxis::b);
  }
  if (packing_ == Packing::quantized) quantize_b();
  problem_.c = make_matrix(for_c, types.c, m, n, &StackAxis::c);
  const Block c = blocks_[for_c];
  if (problem_.beta.is_zero()) __builtin_memset(c.data, 0xff, c.bytes);
  __builtin_memcpy(platform_.regions[for_old_c], c.data, c.bytes);
  choose_epilogue();
}

// Mostly against a guard page, and sometimes any number of bytes away from it.
Byte* Case::place(Region region, Index bytes) {
  constexpr Index margin = 256;
  const bool at_start = random_.one_in(4);
  const Index offset = !plain_ && random_.one_in(6) ? random_.between(1, 64) : 0;
  Block& block = blocks_[region];
  block.bytes = offset + bytes + margin;
  block.data = platform_.regions[region] + (at_start ? 0 : region_bytes - block.bytes);
  __builtin_memset(block.data, 0xff, block.bytes);
  return block.data + (at_start ? offset : margin);
}

Matrix Case::make_matrix(Region region, DType type, Index rows, Index cols,
                         Index StackAxis::* stack_stride) {
  // Each draw has a statement of its own: compilers evaluate arguments in different orders.
  const auto rarely = [&](Index odds) { return !plain_ && random_.one_in(odds); };
  const bool by_columns = rarely(3);
  const Index lines = by_columns ? cols : rows, length = by_columns ? rows : cols;
  const Index size = size_of(type), step = rarely(8) ? 2 * size : size;
  Index line = length * step;
  if (rarely(3)) line += size * random_.between(1, 9);
  if (rarely(8))
    line = round_up(line, lines < 300 && !problem_.stack_rank && rarely(3) ? 4096 : 64);
  if (rarely(12)) ++line;
  if (region != for_c && rarely(20)) line = 0;

  Index bytes = lines && length ? (lines - 1) * line + (length - 1) * step + size : 0;
  const Index matrix_bytes = max(bytes, lines * line);
  Index copies = 1;
  for (int axis = problem_.stack_rank; stack_stride && axis-- > 0;) {
    if (region != for_c && random_.one_in(3)) continue;
    stack_[axis].*stack_stride = copies * matrix_bytes;
    copies *= stack_[axis].size;
  }
  if (bytes) bytes += (copies - 1) * matrix_bytes;

  Matrix matrix{place(region, bytes), line, step, type};
  for (Index copy = 0; copy < copies; ++copy)
    for (Index i = 0; i < lines; ++i)
      for (Index j = 0; j < length; ++j)
        write_random(matrix.at(i, j) + copy * matrix_bytes, type, random_);
  if (bytes && stack_stride && rarely(8)) {
    matrix.data += (stack_[0].size - 1) * (stack_[0].*stack_stride);
    stack_[0].*stack_stride *= -1;
  }
  if (bytes && rarely(10)) matrix = {matrix.at(lines - 1, 0), -line, step, type};
  if (bytes && rarely(16)) matrix = {matrix.at(0, length - 1), matrix.row_stride, -step, type};
  return by_columns ? matrix.transposed() : matrix;
}

// One value for each row or for each column.
Matrix Case::make_vector(Region region, DType type) {
  const bool per_row = random_.one_in(3);
  Matrix vector = make_matrix(region, type, 1, per_row ? problem_.m : problem_.n);
  vector.row_stride = 0;
  return per_row ? vector.transposed() : vector;
}

void Case::choose_scalars() {
  if (!is_integral(types_.c)) {
    problem_.alpha.real = random_.pick({1.0, 1.0, 1.0, 1.0, 1.0, -1.0, 0.7, -1.3, 0.0});
    problem_.beta.real = random_.pick({0.0, 0.0, 1.0, -0.3});
  } else if (types_.c == DType::i32 && is_8_bit(types_.a)) {
    problem_.alpha.real = random_.pick({1, 1, 1, -3, 100'003, 0});
    problem_.beta.real = random_.pick({0, 0, 1, -7});
  }
  if (types_.requantizes) {
    problem_.alpha = {1};
    problem_.beta = {0};
  }
  if (is_complex(types_.c)) {
    problem_.alpha.imag = random_.pick({0.0, 0.6});
    problem_.beta.imag = random_.pick({0.0, 0.0, -0.9});
    problem_.conj_a = is_complex(types_.a) && random_.one_in(2);
    problem_.conj_b = is_complex(types_.b) && random_.one_in(2);
  }
}

void Case::choose_epilogue() {
  if (types_.requantizes) {
    if (random_.one_in(2)) problem_.a_zero_point = random_zero_point(types_.a, random_);
    if (random_.one_in(2)) problem_.b_zero_point = random_zero_point(types_.b, random_);
    if (is_8_bit(types_.c)) epilogue_.zero_point = random_zero_point(types_.c, random_);
    // Small enough that many results are not clamped.
    const auto shrink = [&](const Matrix& vector, auto new_bits) {
      if (problem_.m == 0 || problem_.n == 0) return;
      for (Index i = 0; i < (vector.row_stride ? problem_.m : problem_.n); ++i)
        write_bits(vector.row_stride ? vector.at(i, 0) : vector.at(0, i), 4, new_bits());
    };
    epilogue_.scale = make_vector(for_scale, DType::f32);
    shrink(epilogue_.scale, [&] { return random_.between(0x38000000, 0x3b800000); });
    if (random_.one_in(2)) {
      epilogue_.bias = make_vector(for_bias, DType::i32);
      shrink(epilogue_.bias, [&] { return random_.between(-50'000, 50'000); });
    }
  } else if (!plain_ && !is_integral(types_.c) && random_.one_in(2)) {
    if (!random_.one_in(4)) epilogue_.bias = make_vector(for_bias, types_.c);
    if (random_.one_in(3))
      epilogue_.residual =
          make_matrix(for_residual, types_.c, problem_.m, problem_.n, &StackAxis::residual);
    if (!is_complex(types_.c))
      epilogue_.activation = Activation(random_.between(0, static_cast<int>(Activation::tanh)));
    epilogue_.slope = 0.125;
    epilogue_.low = -0.75;
    epilogue_.high = 1.5;
  }
  if (!epilogue_.is_empty()) problem_.epilogue = &epilogue_;
}

// Replaces B by the weights that random codes and scales stand for.
void Case::quantize_b() {
  const Index k = problem_.k, n = problem_.n, lowest = -(1 << (types_.quantized_bits - 1));
  packed_.bits = types_.quantized_bits;
  packed_.group = quantization_group_step * random_.pick({1, 3, 4, 16, 40});
  codes_ = {place(for_codes, k * n), n, 1, DType::i8};
  scales_ = make_matrix(for_scale, DType::f32, ceil_div(k, packed_.group), n);
  problem_.b = {place(for_b, 4 * k * n), 4 * n, 4, DType::f32};
  for (Index i = 0; i < k; ++i)
    for (Index j = 0; j < n; ++j) {
      const Index code = random_.between(lowest, -lowest - 1);
      const float scale = float(read_number(scales_.at(i / packed_.group, j), DType::f32).real);
      write_bits(codes_.at(i, j), 1, code);
      write_bits(problem_.b.at(i, j), 4, __builtin_bit_cast(uint32_t, float(code) * scale));
    }
}

bool Case::prepare(const Machine& machine, Problem& prepared) {
  prepared = problem_;
  if (packing_ == Packing::none) return true;
  const bool is_lhs = packing_ == Packing::lhs;
  const Matrix source = is_lhs ? problem_.a.transposed() : problem_.b;
  packed_.depth = problem_.k;
  packed_.width = is_lhs ? problem_.m : problem_.n;
  packed_.type = source.type;
  if (!lay_out(packed_, machine) || packed_.bytes > region_bytes) return false;
  packed_.data = platform_.regions[for_packed] + region_bytes - round_up(packed_.bytes, cache_line);
  __builtin_memset(packed_.data, 0xff, packed_.bytes);
  blocks_[for_packed] = {packed_.data, packed_.bytes};
  struct : CancelSource {
  } never;
  if (packing_ == Packing::quantized)
    pack_quantized(packed_, {codes_, scales_, {}}, CancelPoller(never));
  else
    pack(packed_, source, machine, CancelPoller(never));
  (is_lhs ? prepared.packed_a : prepared.packed_b) = &packed_;
  (is_lhs ? prepared.a : prepared.b) = {.type = source.type};
  return true;
}

Problem Case::product(Index position, Epilogue& epilogue) const {
  Problem one = problem_;
  epilogue = epilogue_;
  one.epilogue = &epilogue;
  for (const StackAxis& axis : stack_) {
    const Index index = position % axis.size;
    position /= axis.size;
    one.a.data += index * axis.a;
    one.b.data += index * axis.b;
    one.c.data += index * axis.c;
    epilogue.residual.data += index * axis.residual;
  }
  return one;
}

}  // namespace gemmkit::conformance
