// The layout of a tensor that the DLPack standard fixes.
#pragma once

#include <stdint.h>

namespace gemmkit::bindings {

struct DlpackTensor {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // In elements; null if C-ordered.
  uint64_t byte_offset;
};

}  // namespace gemmkit::bindings
