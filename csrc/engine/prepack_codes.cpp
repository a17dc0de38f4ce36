// Quantised weights to and from their panels. The loops are simple enough for the compiler to
// vectorise, which is what makes a model quick to load.
#include "engine/prepack.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

static_assert(quantization_group_step == code_step);
constexpr Index max_width = max_tile_vectors * widest_vector / 4;
using CodeBlock = Byte[code_step][max_width];

// Calls visit(panel, k, col, cols) for every step of each panel, in an order that suits the cache.
template <class Visit>
void for_each_step(const Packed& packed, Index step, CancelPoller& poller, Visit visit) {
  constexpr Index steps_per_band = 8;
  const Index count = ceil_div(packed.depth, step);
  for (Index first = 0; first < count; first += steps_per_band)
    for (Index col = 0; col < packed.width; col += packed.panel_width) {
      if (poller.stops_before(steps_per_band * code_step * packed.panel_width)) return;
      Byte* const panel = panel_of(packed, col);
      for (Index i = first; i < min(first + steps_per_band, count); ++i)
        visit(panel, i * step, col, min(packed.panel_width, packed.width - col));
    }
}

template <int Size>
void copy_row(const Byte* from, Index from_step, Byte* to, Index to_step, Index count) {
  if (from_step == Size && to_step == Size) return void(__builtin_memcpy(to, from, count * Size));
  for (Index j = 0; j < count; ++j) __builtin_memcpy(to + j * to_step, from + j * from_step, Size);
}

void read_block(const Packed& packed, const QuantizedParts& parts, Index k, Index col, Index cols,
                CodeBlock& block) {
  const Byte flip = packed.code_shift ? 1 << (packed.bits - 1) : 0, mask = (1 << packed.bits) - 1;
  for (Index i = 0; i < min(code_step, packed.depth - k); ++i) {
    const int shift = parts.has_nibbles ? i % 2 * 4 : 0;
    copy_row<1>(parts.codes.at((k + i) >> parts.has_nibbles, col), parts.codes.col_stride, block[i],
                1, cols);
    for (Byte& code : block[i]) code = ((shift ? code >> 4 : code) ^ flip) & mask;
  }
}

void write_block(const Packed& packed, const CodeBlock& block, Index rows, Byte* __restrict to) {
  const Index width = packed.panel_width, lanes = packed.lanes;
  if (packed.stores_eights && packed.bits == 4) {
    for (Index first = 0; first < width; first += 4)
      for (Index j = first; j < first + 2; ++j, to += code_step)
        for (int i = 0; i < code_step; ++i) to[i] = block[i][j] | block[i][j + 2] << 4;
  } else if (packed.stores_eights) {
    for (Index j = 0; j < width; ++j)
      for (int i = 0; i < code_step; ++i) to[code_step * j + i] = block[i][j];
  } else if (packed.quantizes_lhs && packed.bits == 4) {
    for (Index j = 0; j < width; ++j)
      for (int i = 0; i < 4; ++i) to[4 * j + i] = block[i][j] | block[i + 4][j] << 4;
  } else if (packed.quantizes_lhs) {
    for (int first = 0; first < code_step; first += 4, to += 4 * width)
      for (Index j = 0; j < width; ++j)
        for (int i = 0; i < 4; ++i) to[4 * j + i] = block[first + i][j];
  } else if (packed.bits == 4) {
    for (Index i = 0; i < rows; ++i)
      for (Index col = 0; col < width; col += 2 * lanes, to += lanes)
        for (Index j = 0; j < lanes; ++j)
          to[j] = block[i][col + j] | block[i][col + lanes + j] << 4;
  } else {
    for (Index i = 0; i < rows; ++i) __builtin_memcpy(to + i * width, block[i], width);
  }
}

// Calls visit(row of the panel, matrix from there, cols) for the scales and for any offsets.
template <class Visit>
void for_each_factor_row(const Packed& packed, const QuantizedParts& parts, CancelPoller& poller,
                         Visit visit) {
  const CodeLayout layout(packed);
  for_each_step(packed, packed.group, poller, [&](Byte* panel, Index k, Index col, Index cols) {
    Byte* const scales = panel + layout.scales(k / packed.group);
    visit(scales, parts.scales.from(k / packed.group, col), cols);
    if (packed.has_offsets)
      visit(scales + layout.scale_to_offset(), parts.offsets.from(k / packed.group, col), cols);
  });
}

}  // namespace

void pack_quantized(const Packed& packed, const QuantizedParts& parts, CancelPoller poller) {
  if (packed.bytes == 0) return;
  const CodeLayout layout(packed);
  CodeBlock block = {};  // Spare codes stay from the block before. They meet a zero or a NaN.
  for_each_step(packed, code_step, poller, [&](Byte* panel, Index k, Index col, Index cols) {
    read_block(packed, parts, k, col, cols, block);
    write_block(packed, block, min(code_step, packed.depth - k), panel + layout.codes(k));
  });
  for_each_factor_row(packed, parts, poller, [&](Byte* row, const Matrix& from, Index cols) {
    copy_row<4>(from.data, from.col_stride, row, 4, cols);
    __builtin_memset(row + 4 * cols, 0xff, 4 * (packed.panel_width - cols));  // See Simd::load.
  });
}

void unpack_quantized(const Packed& packed, const QuantizedParts& parts, CancelPoller poller) {
  if (packed.bytes == 0) return;
  const CodeLayout layout(packed);
  for_each_step(packed, code_step, poller, [&](const Byte* panel, Index k, Index col, Index cols) {
    const Byte* codes = panel + layout.codes(k);
    for (Index i = 0; i < min(code_step, packed.depth - k); ++i)
      for (Index j = 0; j < cols; ++j) {
        const Byte code = static_cast<Byte>(layout.code(codes, i, j));
        Byte& to = *parts.codes.at((k + i) >> parts.has_nibbles, col + j);
        if (!parts.has_nibbles)
          to = code;
        else
          to = i % 2 ? to | code << 4 : code & 15;
      }
  });
  for_each_factor_row(packed, parts, poller, [&](const Byte* row, const Matrix& to, Index cols) {
    copy_row<4>(row, 4, to.data, to.col_stride, cols);
  });
}

}  // namespace gemmkit
