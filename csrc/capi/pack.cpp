// gemmkit_pack: a header and then the panels, in the caller's memory.
#include "capi/request.h"
#include "engine/prepack.h"

using namespace gemmkit;
using namespace gemmkit::capi;

namespace {

constexpr gemmkit_packing default_packing = GEMMKIT_PACKING_INIT;
constexpr Index header_bytes = round_up(sizeof(PackedHeader), cache_line);

gemmkit_status describe_panels(const gemmkit_matrix& source, const gemmkit_packing& how,
                               Packed& packed) {
  if (how.size != sizeof how) return GEMMKIT_BAD_OPTION;
  if (how.bits ? how.is_lhs : how.group || how.scales || how.offsets || how.int8_activations)
    return GEMMKIT_BAD_OPTION;
  if (source.rows < 0 || source.cols < 0) return GEMMKIT_BAD_SHAPE;
  if (!has_element_type(source) || source.type == GEMMKIT_INT32) return GEMMKIT_UNSUPPORTED_TYPES;
  const DType type = matrix_of(source).type;
  if (how.bits && !is_byte(type)) return GEMMKIT_UNSUPPORTED_TYPES;
  packed = {.type = how.bits ? DType::f32 : type,
            .bits = how.bits,
            .group = how.group,
            .has_unsigned_codes = how.bits && type == DType::u8,
            .has_offsets = how.offsets != nullptr,
            .quantizes_lhs = how.int8_activations != 0};
  if (!lay_out(packed, machine())) return GEMMKIT_BAD_OPTION;  // It is still empty.
  packed.depth = how.is_lhs ? source.cols : source.rows;
  packed.width = how.is_lhs ? source.rows : source.cols;
  size_t total;
  const bool fits = lay_out(packed, machine()) &&
                    !__builtin_add_overflow(packed.bytes, header_bytes + alignment_slack, &total);
  return fits ? GEMMKIT_OK : GEMMKIT_TOO_LARGE;
}

gemmkit_status check_sources(const gemmkit_matrix& source, const gemmkit_packing& how,
                             Extent target) {
  if (how.bits && !how.scales) return GEMMKIT_NULL_POINTER;
  const gemmkit_matrix* const matrices[] = {&source, how.scales, how.offsets};
  for (const gemmkit_matrix* x : matrices) {
    if (!x) continue;
    if (x != &source && x->type != GEMMKIT_FLOAT32) return GEMMKIT_UNSUPPORTED_TYPES;
    if (x != &source && (x->rows != ceil_div(source.rows, how.group) || x->cols != source.cols))
      return GEMMKIT_BAD_SHAPE;
    Footprint footprint;
    if (const gemmkit_status status = footprint.measure(*x)) return status;
    if (footprint.extent.meets(target)) return GEMMKIT_OVERLAP;
  }
  return GEMMKIT_OK;
}

}  // namespace

gemmkit_status gemmkit_pack(const gemmkit_matrix* source, const gemmkit_packing* packing,
                            void* memory, size_t* bytes, gemmkit_matrix* result) {
  if (!backend()) return GEMMKIT_UNSUPPORTED_ISA;
  if (!source || !bytes || (memory && !result)) return GEMMKIT_NULL_POINTER;
  const gemmkit_packing& how = packing ? *packing : default_packing;
  Packed packed;
  if (const gemmkit_status status = describe_panels(*source, how, packed)) return status;
  if (!memory) {
    *bytes = packed.bytes + header_bytes + alignment_slack;
    return GEMMKIT_OK;
  }
  Byte* const start = aligned_within(memory, *bytes, header_bytes + packed.bytes);
  if (!start) return GEMMKIT_OUT_OF_MEMORY;
  packed.data = start + header_bytes;
  const Extent target{reinterpret_cast<uintptr_t>(start),
                      reinterpret_cast<uintptr_t>(packed.data + packed.bytes)};
  if (const gemmkit_status status = check_sources(*source, how, target)) return status;

  LoneWorker worker;
  const Matrix values = matrix_of(*source);
  if (how.bits)
    pack_quantized(
        packed, {values, matrix_of(*how.scales), how.offsets ? matrix_of(*how.offsets) : Matrix{}},
        CancelPoller(worker));
  else
    pack(packed, how.is_lhs ? values.transposed() : values, machine(), CancelPoller(worker));
  const PackedHeader header{reinterpret_cast<PackedHeader*>(start), packed, how.is_lhs != 0};
  __builtin_memcpy(start, &header, sizeof header);
  *result = {start, GEMMKIT_PACKED, source->rows, source->cols, 0, 0};
  return GEMMKIT_OK;
}
