#include "engine/prepack.h"

#include "problem/packed_layout.h"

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

// Half precision stays narrow in a panel, and no family packs to that.
void pack_halves(const Packed& packed, const Matrix& source, const Piece& piece) {
  for (Index col = piece.col; col < piece.col + piece.width; col += packed.panel_width) {
    const Matrix panel = panel_matrix(packed, 0, col);
    const Index cols = min(packed.panel_width, packed.width - col);
    for (Index k = piece.k; k < piece.k + piece.depth; ++k)
      for (Index j = 0; j < cols; ++j) __builtin_memcpy(panel.at(k, j), source.at(k, col + j), 2);
  }
}

}  // namespace

bool lay_out(Packed& packed, const Machine& machine) {
  if (packed.bits && ((packed.bits != 4 && packed.bits != 8) || packed.group <= 0 ||
                      packed.group % quantization_group_step != 0 || packed.type != DType::f32))
    return false;
  if (packed.quantizes_lhs && (!packed.bits || packed.group > max_integer_group)) return false;
  if (is_integral(packed.type) && packed.type != DType::i8 && packed.type != DType::u8)
    return false;
  if (packed.depth < 0 || packed.width < 0 || packed.depth > largest_index >> 12) return false;
  const FamilyKernels& kernels = kernels_for(packed.type, machine);
  packed.lanes = kernels.lanes;
  packed.panel_width = kernels.lanes * kernels.tiles.vectors;
  if (packed.bits) {
    packed.stores_signed =
        !packed.quantizes_lhs || machine.backend->kernels->codes->of(packed.bits).stores_signed;
    packed.stores_eights =
        packed.quantizes_lhs && machine.backend->kernels->codes->of(packed.bits).stores_eights;
    packed.code_shift =
        (packed.has_unsigned_codes + packed.stores_signed - 1) * (1 << (packed.bits - 1));
  }
  packed.panel_bytes = packed.bits
                           ? CodeLayout(packed).panel_bytes()
                           : round_up(packed.depth, kernels.group) * bytes_per_depth(packed);
  packed.panel_bytes = round_up(packed.panel_bytes, cache_line);
  return !__builtin_mul_overflow(packed.panel_bytes, ceil_div(packed.width, packed.panel_width),
                                 &packed.bytes);
}

void pack(const Packed& packed, const Matrix& source, const Machine& machine, CancelPoller poller) {
  if (packed.bytes == 0) return;
  for (Index done = 0, some; done < packed.panel_bytes; done += some) {
    some = min(CancelPoller::interval, packed.panel_bytes - done);
    if (poller.stops_before(some)) return;
    __builtin_memset(panel_of(packed, packed.width - 1) + done, 0, some);
  }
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

void unpack_lines(const Packed& packed, Along along, const Index* indices, Index count,
                  const Matrix& target, const Machine& machine, CancelPoller poller) {
  constexpr Index max_piece = 4096;
  const FamilyKernels& int8 = kernels_for(DType::i8, machine);
  const Index length = along == Along::depth ? packed.depth : packed.width;
  for (Index line = 0; line < count; ++line)
    for (Index first = 0; first < length; first += max_piece) {
      const Index piece = min(max_piece, length - first);
      if (poller.stops_before(piece * cache_line)) return;
      const Matrix to = target.from(first, line);
      if (along == Along::depth)
        unpack_block(packed, int8, first, indices[line], piece, 1, to);
      else
        unpack_block(packed, int8, indices[line], first, 1, piece, to.transposed());
    }
}

Packed columns_of(const Packed& packed, Index first, Index count) {
  Packed part = packed;
  part.data = panel_of(packed, first);
  part.width = count;
  part.bytes = ceil_div(count, packed.panel_width) * packed.panel_bytes;
  return part;
}

}  // namespace gemmkit
