#include "engine/prepack.h"

#include "plan/packed_layout.h"

namespace gemmkit {
namespace {

const FamilyKernels& kernels_for(DType type, const Machine& machine) {
  return *machine.backend->kernels->families[static_cast<int>(packing_family(type))];
}

// Half precision stays narrow in a panel, and no family packs to that.
void pack_halves(const Packed& packed, const Matrix& source) {
  for (Index col = 0; col < packed.width; col += packed.panel_width) {
    const Matrix panel = panel_matrix(packed, 0, col);
    const Index cols = min(packed.panel_width, packed.width - col);
    for (Index k = 0; k < packed.depth; ++k)
      for (Index j = 0; j < cols; ++j) __builtin_memcpy(panel.at(k, j), source.at(k, col + j), 2);
  }
}

// Calls visit(column, col, k) for every code, in an order that suits the cache.
template <class Visit>
void for_each_code(const Packed& packed, Visit visit) {
  constexpr Index band = 64;
  for (Index first = 0; first < packed.depth; first += band)
    for (Index col = 0; col < packed.width; ++col) {
      const QuantizedColumn column(packed, col);
      for (Index k = first; k < min(first + band, packed.depth); ++k) visit(column, col, k);
    }
}

template <class Visit>
void for_each_scale(const Packed& packed, Visit visit) {
  for (Index col = 0; col < packed.width && packed.depth > 0; ++col) {
    const QuantizedColumn column(packed, col);
    for (Index group = 0; group < ceil_div(packed.depth, packed.group); ++group)
      visit(column.scale(group), group, col);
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

void pack(const Packed& packed, const Matrix& source, const Machine& machine) {
  if (packed.bytes == 0) return;
  __builtin_memset(panel_of(packed, packed.width - 1), 0, packed.panel_bytes);
  if (is_half(packed.type)) return pack_halves(packed, source);
  const FamilyKernels& kernels = kernels_for(packed.type, machine);
  kernels.pack_rhs(source, packed.depth, packed.width,
                   {packed.data, kernels.group * bytes_per_depth(packed), packed.panel_width,
                    packed.panel_bytes});
}

void unpack(const Packed& packed, const Matrix& target, const Machine& machine) {
  if (packed.bytes == 0) return;
  unpack_block(packed, kernels_for(DType::i8, machine), 0, 0, packed.depth, packed.width, target);
}

void pack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales) {
  if (packed.bytes == 0) return;
  __builtin_memset(packed.data, 0, packed.bytes);
  // Spare columns get a NaN for a scale: see Simd::load.
  const Index offset = scales_offset(packed);
  __builtin_memset(panel_of(packed, packed.width - 1) + offset, 0xff, packed.panel_bytes - offset);
  for_each_code(packed, [&](const QuantizedColumn& column, Index col, Index k) {
    column.set_code(k, static_cast<int8_t>(*codes.at(k, col)));
  });
  for_each_scale(packed, [&](Byte* scale, Index group, Index col) {
    __builtin_memcpy(scale, scales.at(group, col), 4);
  });
}

void unpack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales) {
  if (packed.bytes == 0) return;
  for_each_code(packed, [&](const QuantizedColumn& column, Index col, Index k) {
    *codes.at(k, col) = static_cast<Byte>(column.code(k));
  });
  for_each_scale(packed, [&](const Byte* scale, Index group, Index col) {
    __builtin_memcpy(scales.at(group, col), scale, 4);
  });
}

}  // namespace gemmkit
