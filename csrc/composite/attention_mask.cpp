// Reads attention's mask: which keys it hides, and its values as the kernels take them.
#include "composite/attention_block.h"

namespace gemmkit::attention {
namespace {

// One row of a mask whose elements are `Bits`. Only `hidden` hides a key.
template <class Bits>
class MaskRow {
 public:
  MaskRow(const Byte* data, Index stride, Bits hidden)
      : data_(data), stride_(stride), hidden_(hidden) {}

  // The first key of `keys` that is shown, or their end.
  Index first_shown(Span keys) const {
    while (keys.size() >= line && hides_line(keys.begin)) keys.begin += line;
    while (keys.size() > 0 && at(keys.begin * stride_) == hidden_) ++keys.begin;
    return keys.begin;
  }

  // The key after the last one that is shown, or their beginning.
  Index end_of_shown(Span keys) const {
    while (keys.size() >= line && hides_line(keys.end - line)) keys.end -= line;
    while (keys.size() > 0 && at((keys.end - 1) * stride_) == hidden_) --keys.end;
    return keys.end;
  }

 private:
  static constexpr Index line = cache_line / sizeof(Bits);

  Bits at(Index offset) const {
    Bits bits;
    __builtin_memcpy(&bits, data_ + offset, sizeof bits);
    return bits;
  }

  // Whether a cache line's worth of contiguous keys is hidden, compared eight bytes at a time.
  bool hides_line(Index first) const {
    if (stride_ != sizeof(Bits)) return false;
    const uint64_t all_hidden = hidden_ * (~uint64_t{0} / Bits(~Bits{0}));
    uint64_t difference = 0;
    for (int offset = 0; offset < cache_line; offset += 8) {
      uint64_t word;
      __builtin_memcpy(&word, data_ + first * stride_ + offset, 8);
      difference |= word ^ all_hidden;
    }
    return difference == 0;
  }

  const Byte* const data_;
  const Index stride_;
  const Bits hidden_;
};

// Each row is read only outside the keys that the rows before it show.
template <class Bits>
Span shown_keys_of(const Matrix& mask, Index rows, Span keys, Bits hidden) {
  Span shown{keys.end, keys.end};
  for (Index i = 0; i < rows && shown.size() < keys.size(); ++i) {
    const MaskRow<Bits> row(mask.at(i, 0), mask.col_stride, hidden);
    const bool is_first = shown.size() == 0;
    shown.begin = row.first_shown({keys.begin, shown.begin});
    shown.end = row.end_of_shown({is_first ? shown.begin : shown.end, keys.end});
  }
  return shown;
}

}  // namespace

Span shown_keys(const Matrix& mask, Index rows, Span keys) {
  if (!mask.data) return keys;
  if (mask.row_stride == 0) rows = 1;
  // Each float is minus infinity.
  switch (mask.type) {
    case DType::f32:
      return shown_keys_of<uint32_t>(mask, rows, keys, 0xff800000);
    case DType::f16:
      return shown_keys_of<uint16_t>(mask, rows, keys, 0xfc00);
    case DType::bf16:
      return shown_keys_of<uint16_t>(mask, rows, keys, 0xff80);
    default:
      return shown_keys_of<uint8_t>(mask, rows, keys, 0);
  }
}

ScoreMask pack_mask(const AttentionPlan& plan, Matrix mask, Index rows, Index cols, Index row_bytes,
                    Byte* to) {
  const bool is_bool = mask.type == DType::boolean;
  if (is_bool) mask.type = DType::u8;
  const PackKernel pack = is_bool ? plan.table.softmax->pack_flags : plan.kernels.pack_rhs;
  pack(mask, rows, cols, {to, row_bytes, cols, 0});
  return {to, is_bool};
}

}  // namespace gemmkit::attention
