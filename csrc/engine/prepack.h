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
// The longest whose sum of products of codes cannot overflow 32 bits.
inline constexpr Index max_integer_group = 65536;

// Fills in the sizes of the panels from the first fields. The caller
// then provides `data`. False if the size overflows, or for a bad `bits`, `group` or type: only
// floats, complex numbers and 8-bit integers can be packed.
bool lay_out(Packed& packed, const Machine& machine);

// `source` and `target` have the packed type. `unpack` of quantised weights gives code * scale
// + offset, each step rounded to float32.
void pack(const Packed& packed, const Matrix& source, const Machine& machine, CancelPoller poller);
void unpack(const Packed& packed, const Matrix& target, const Machine& machine,
            CancelPoller poller);

// Which way a line of the packed matrix runs: a column of B is one of the first kind, and a column
// of A one of the second.
enum class Along { depth, width };
// Writes the lines with these indices to the columns of `target`.
void unpack_lines(const Packed& packed, Along along, const Index* indices, Index count,
                  const Matrix& target, const Machine& machine, CancelPoller poller);

// The columns from `first`, which begins a panel, as an operand that shares their memory.
Packed columns_of(const Packed& packed, Index first, Index count);

// Only the low `bits` of a code count. Scales and offsets are float32, with one row for each group.
struct QuantizedParts {
  Matrix codes, scales, offsets;
  bool has_nibbles = false;  // A byte has the codes of an even row and, above them, of the next.
};
void pack_quantized(const Packed& packed, const QuantizedParts& parts, CancelPoller poller);
void unpack_quantized(const Packed& packed, const QuantizedParts& parts, CancelPoller poller);

}  // namespace gemmkit
