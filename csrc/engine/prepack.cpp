#include "engine/prepack.h"

#include "plan/packed_layout.h"

namespace gemmkit {
namespace {

const FamilyKernels& kernels_for(DType type, const Machine& machine) {
  return *machine.backend->kernels->families[static_cast<int>(packing_family(type))];
}

// Rows from `k` and columns from `col`, which begins a panel.
struct Piece {
  Index k, col, depth, width;
};

template <class Visit>
void for_each_piece(const Packed& packed, CancelPoller& poller, Visit visit) {
  constexpr Index max_depth = 1024;
  // Each panel begins in a fresh page, which may be a huge one that the system has to clear.
  constexpr Index page_work = CancelPoller::interval / 16;
  const Index max_width = 16 * packed.panel_width;
  for (Index k = 0; k < packed.depth; k += max_depth)
    for (Index col = 0; col < packed.width; col += max_width) {
      const Piece piece{k, col, min(max_depth, packed.depth - k),
                        min(max_width, packed.width - col)};
      if (poller.stops_before(page_work * ceil_div(piece.width, packed.panel_width))) return;
      visit(piece);
    }
}

void fill(Byte* data, int value, Index bytes, CancelPoller& poller) {
  for (Index done = 0, some; done < bytes; done += some) {
    some = min(CancelPoller::interval, bytes - done);
    if (poller.stops_before(some)) return;
    __builtin_memset(data + done, value, some);
  }
}

// Half precision stays narrow in a panel, and no family packs to that.
void pack_halves(const Packed& packed, const Matrix& source, const Piece& piece) {
  for (Index col = piece.col; col < piece.col + piece.width; col += packed.panel_width) {
    const Matrix panel = panel_matrix(packed, 0, col);
    const Index cols = min(packed.panel_width, packed.width - col);
    for (Index k = piece.k; k < piece.k + piece.depth; ++k)
      for (Index j = 0; j < cols; ++j) __builtin_memcpy(panel.at(k, j), source.at(k, col + j), 2);
  }
}

// Calls visit(column, col, k) for every code, in an order that suits the cache.
template <class Visit>
void for_each_code(const Packed& packed, CancelPoller& poller, Visit visit) {
  constexpr Index band = 64;
  for (Index first = 0; first < packed.depth; first += band)
    for (Index col = 0; col < packed.width; ++col) {
      if (poller.stops_before(band)) return;
      const QuantizedColumn column(packed, col);
      for (Index k = first; k < min(first + band, packed.depth); ++k) visit(column, col, k);
    }
}

template <class Visit>
void for_each_scale(const Packed& packed, CancelPoller& poller, Visit visit) {
  for (Index col = 0; col < packed.width && packed.depth > 0; ++col) {
    const QuantizedColumn column(packed, col);
    for (Index group = 0; group < ceil_div(packed.depth, packed.group); ++group) {
      if (poller.stops_before(1)) return;
      visit(column.scale(group), group, col);
    }
  }
}

}  // namespace

bool lay_out(Packed& packed, const Machine& machine) {
  if (packed.bits && ((packed.bits != 4 && packed.bits != 8) || packed.group <= 0 ||
                      packed.group % quantization_group_step != 0 || packed.type != DType::f32))
    return false;
  if (is_integral(packed.type) && packed.type != DType::i8 && packed.type != DType::u8)
    return false;
  if (packed.depth < 0 || packed.width < 0 || packed.depth > largest_index >> 12) return false;
  const FamilyKernels& kernels = kernels_for(packed.type, machine);
  packed.lanes = kernels.lanes;
  packed.panel_width = kernels.lanes * kernels.tiles.vectors;
  packed.panel_bytes =
      packed.bits
          ? scales_offset(packed) + ceil_div(packed.depth, packed.group) * packed.panel_width * 4
          : round_up(packed.depth, kernels.group) * bytes_per_depth(packed);
  packed.panel_bytes = round_up(packed.panel_bytes, cache_line);
  return !__builtin_mul_overflow(packed.panel_bytes, ceil_div(packed.width, packed.panel_width),
                                 &packed.bytes);
}

void pack(const Packed& packed, const Matrix& source, const Machine& machine, CancelPoller poller) {
  if (packed.bytes == 0) return;
  fill(panel_of(packed, packed.width - 1), 0, packed.panel_bytes, poller);
  const FamilyKernels& kernels = kernels_for(packed.type, machine);
  const Index row = bytes_per_depth(packed);
  for_each_piece(packed, poller, [&](const Piece& piece) {
    if (is_half(packed.type)) return pack_halves(packed, source, piece);
    kernels.pack_rhs(source.from(piece.k, piece.col), piece.depth, piece.width,
                     {panel_of(packed, piece.col) + piece.k * row, kernels.group * row,
                      packed.panel_width, packed.panel_bytes});
  });
}

void unpack(const Packed& packed, const Matrix& target, const Machine& machine,
            CancelPoller poller) {
  if (packed.bytes == 0) return;
  for_each_piece(packed, poller, [&](const Piece& piece) {
    unpack_block(packed, kernels_for(DType::i8, machine), piece.k, piece.col, piece.depth,
                 piece.width, target.from(piece.k, piece.col));
  });
}

void pack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales,
                    CancelPoller poller) {
  if (packed.bytes == 0) return;
  fill(packed.data, 0, packed.bytes, poller);
  // Spare columns get a NaN for a scale: see Simd::load.
  const Index offset = scales_offset(packed);
  fill(panel_of(packed, packed.width - 1) + offset, 0xff, packed.panel_bytes - offset, poller);
  for_each_code(packed, poller, [&](const QuantizedColumn& column, Index col, Index k) {
    column.set_code(k, static_cast<int8_t>(*codes.at(k, col)));
  });
  for_each_scale(packed, poller, [&](Byte* scale, Index group, Index col) {
    __builtin_memcpy(scale, scales.at(group, col), 4);
  });
}

void unpack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales,
                      CancelPoller poller) {
  if (packed.bytes == 0) return;
  for_each_code(packed, poller, [&](const QuantizedColumn& column, Index col, Index k) {
    *codes.at(k, col) = static_cast<Byte>(column.code(k));
  });
  for_each_scale(packed, poller, [&](const Byte* scale, Index group, Index col) {
    __builtin_memcpy(scales.at(group, col), scale, 4);
  });
}

}  // namespace gemmkit
