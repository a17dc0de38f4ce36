#include "route/gather.h"

namespace gemmkit {
namespace {

template <int Size>
void gather_elements(const OffsetTables source, const Matrix to) {
  for (Index i = 0; i < source.row_count; ++i) {
    const Byte* from = source.from + source.rows[i];
    Byte* target = to.data + i * to.row_stride;
#pragma GCC unroll 4
    for (Index j = 0; j < source.col_count; ++j)
      __builtin_memcpy(target + j * Size, from + source.cols[j], Size);
  }
}

}  // namespace

void gather(const OffsetTables& source, const Matrix& to) {
  static constexpr decltype(&gather_elements<1>) by_size[] = {
      gather_elements<1>, gather_elements<2>, gather_elements<4>, gather_elements<8>,
      gather_elements<16>};
  by_size[__builtin_ctzll(size_of(to.type))](source, to);
}

}  // namespace gemmkit
