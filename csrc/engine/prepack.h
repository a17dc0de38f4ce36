// Operands packed once and multiplied many times. The layout belongs to the machine's backend:
// what is stored or sent elsewhere is the unpacked matrix, or the codes and scales.
//
// Every matrix here is depth x width: B itself, or the transpose of A. A function that its
// CancelPoller stops leaves its output unspecified.
#pragma once

#include "core/host.h"
#include "core/machine.h"
#include "core/problem.h"

namespace gemmkit {

// A quantisation group is a positive multiple of this. The last group of a column may be short.
inline constexpr Index quantization_group_step = 8;

// Fills in the sizes of the panels from depth, width, type, bits and group. The caller
// then provides `data`. False if the size overflows, or for a bad `bits`, `group` or type: only
// floats, complex numbers and 8-bit integers can be packed.
bool lay_out(Packed& packed, const Machine& machine);

// `source` and `target` have the packed type. `unpack` of quantised weights gives code * scale,
// rounded to float32: the weights that products use.
void pack(const Packed& packed, const Matrix& source, const Machine& machine, CancelPoller poller);
void unpack(const Packed& packed, const Matrix& target, const Machine& machine,
            CancelPoller poller);

// `codes` is int8, within [-8, 7] for 4 bits; `scales` is float32, with one row per group.
void pack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales,
                    CancelPoller poller);
void unpack_quantized(const Packed& packed, const Matrix& codes, const Matrix& scales,
                      CancelPoller poller);

}  // namespace gemmkit
