// Zeros after the last term of a sum change nothing, but zeros before the first move the bounds of
// its chunks. So C is cut into blocks whose first terms agree, and the chunks count from there.
#include "composite/padded_product.h"

#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

template <class T>
T value_at(const Byte* address) {
  T value;
  __builtin_memcpy(&value, address, sizeof value);
  return value;
}

// A float16 infinity or NaN comes out as a large number, which is all that matters here.
double element_at(const Byte* address, DType type) {
  if (type == DType::f32) return value_at<float>(address);
  if (type == DType::f64) return value_at<double>(address);
  const uint32_t bits = value_at<uint16_t>(address);
  if (type == DType::bf16) return __builtin_bit_cast(float, bits << 16);
  return __builtin_bit_cast(float, (bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112;
}

// Where the chunks of a row of `lines` begin, if not before `from`.
Index first_term(const Matrix& lines, Index line, Index from, Index depth) {
  const auto term = [&](Index k) { return element_at(lines.at(line, k), lines.type); };
  if (depth - from <= strict_kc || term(from) != 0) return from;
  Index first = from;
  while (first < depth && term(first) == 0) ++first;

  // After a ReLU, or in a pruned weight, each line has a first term of its own, and a product for
  // each would be slow. Such lines have gaps. So may those of a softmax, but they sum to 1.
  constexpr double largest_total_weight = 2;
  bool has_gaps = false;
  bool is_average = true;
  double total = 0;
  Index last = first;
  for (Index k = first; k < depth; ++k) {
    const double value = term(k);
    if (value == 0) continue;
    total += value;
    is_average &= value > 0 && total <= largest_total_weight;
    has_gaps |= k > last + 1;
    if (has_gaps && !is_average) return from;
    last = k;
  }
  const bool is_in_one_chunk = (first - from) / strict_kc == (last - from) / strict_kc;
  return is_in_one_chunk ? from : first;
}

// Calls visit(lines, first) for each run of lines with the same first term.
template <class Visit>
void for_each_run(const Matrix& lines, Span all, Index from, Index depth, Visit visit) {
  Span run{all.begin, all.begin};
  Index shared = first_term(lines, all.begin, from, depth);
  while (++run.end < all.end) {
    const Index first = first_term(lines, run.end, from, depth);
    if (first == shared) continue;
    visit(run, shared);
    run.begin = run.end;
    shared = first;
  }
  visit(run, shared);
}

bool has_padding(const Matrix& lines, Index count, Index depth) {
  for (Index line = 0; line < count; ++line)
    if (first_term(lines, line, 0, depth) > 0) return true;
  return false;
}

// One product of the stack.
class PaddedProduct {
 public:
  PaddedProduct(const Problem& stack, Index index, const CompositeHost& host)
      : p_(stack), host_(host) {
    if (p_.stack_rank == 0) return;
    p_.stack_rank = 0;
    p_.a = moved(p_.a, index * p_.stack->a);
    p_.b = moved(p_.b, index * p_.stack->b);
    p_.c = moved(p_.c, index * p_.stack->c);
  }

  // A packed B is a layer's weight, which nobody pads.
  bool is_padded() const {
    return has_padding(p_.a, p_.m, p_.k) ||
           (!p_.packed_b && has_padding(p_.b.transposed(), p_.n, p_.k));
  }

  Status run() {
    cut({{0, p_.m}, {0, p_.n}}, 0, max_rounds);
    return status_;
  }

 private:
  // Rows and columns skip their zeros in turn. Only lines that interlock need a third round.
  static constexpr int max_rounds = 4;

  void cut(const Region& region, Index from, int rounds) {
    for_each_run(p_.a, region.rows, from, p_.k, [&](Span rows, Index row_first) {
      if (p_.packed_b) return multiply({rows, region.cols}, row_first);
      for_each_run(p_.b.transposed(), region.cols, row_first, p_.k, [&](Span cols, Index first) {
        if (first == row_first || rounds == 1) return multiply({rows, cols}, first);
        cut({rows, cols}, first, rounds - 1);
      });
    });
  }

  // The terms before the first are still multiplied, since zero times infinity is NaN.
  void multiply(const Region& region, Index first) {
    if (first > 0) multiply_part(region, {0, first});
    multiply_part(region, {first, p_.k});
  }

  void multiply_part(const Region& region, Span depth) {
    if (status_ != Status::ok) return;
    Problem part = p_;
    part.m = region.rows.size();
    part.n = region.cols.size();
    part.k = depth.size();
    part.beta = {depth.begin > 0 ? 1.0 : 0.0};
    part.a = with_plain_strides(p_.a.from(region.rows.begin, depth.begin), part.m, part.k);
    part.c = with_plain_strides(p_.c.from(region.rows.begin, region.cols.begin), part.m, part.n);
    Packed packed;
    if (p_.packed_b) {
      packed = *p_.packed_b;
      packed.data += depth.begin * bytes_per_depth(packed);
      packed.depth = part.k;
      part.packed_b = &packed;
    } else {
      part.b = with_plain_strides(p_.b.from(depth.begin, region.cols.begin), part.k, part.n);
    }
    Epilogue epilogue;
    part.epilogue = nullptr;
    if (p_.epilogue && depth.end == p_.k) {
      epilogue.bias = p_.epilogue->bias.from(0, region.cols.begin);
      part.epilogue = &epilogue;
    }
    status_ = host_.executor.wants_stop(0) ? Status::interrupted : host_.multiply(part);
  }

  Problem p_;
  const CompositeHost& host_;
  Status status_ = Status::ok;
};

}  // namespace

Status multiply_past_padding(const Problem& p, const CompositeHost& host) {
  const Index count = p.stack_rank > 0 ? p.stack->size : 1;
  const bool may_be_padded = p.k > strict_kc && p.m > 0 && p.n > 0 && !is_complex(p.c.type) &&
                             !(p.packed_b && p.packed_b->bits);
  bool is_padded = false;
  for (Index index = 0; may_be_padded && index < count && !is_padded; ++index)
    is_padded = PaddedProduct(p, index, host).is_padded();
  if (!is_padded) return host.multiply(p);
  for (Index index = 0; index < count; ++index)
    if (const Status status = PaddedProduct(p, index, host).run(); status != Status::ok)
      return status;
  return Status::ok;
}

}  // namespace gemmkit
