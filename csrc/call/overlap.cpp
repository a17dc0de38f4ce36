#include "call/overlap.h"

#include <algorithm>
#include <numeric>
#include <span>

namespace gemmkit::runtime {
namespace {

// Blocks usually come in order.
void sort_by_swept(std::span<BatchOperand> operands) {
  const auto begin = [](const BatchOperand& operand) { return operand.swept.begin; };
  if (!std::ranges::is_sorted(operands, {}, begin)) std::ranges::sort(operands, {}, begin);
}

// Blocks of one matrix that stand side by side all have extents that meet. Their places within its
// rows tell them apart.
void sweep_along_rows(std::span<BatchOperand> group) {
  Index period = 0;
  for (const BatchOperand& operand : group) {
    const Layout& layout = operand.layout;
    Index widest = 0;
    for (int axis = 0; axis < layout.rank; ++axis)
      if (layout.shape[axis] > 1) widest = max(widest, magnitude(layout.strides[axis]));
    period = std::gcd(period, widest);
  }
  if (period == 0) return;
  const uint64_t origin = group[0].extent.begin % period;
  std::vector<Extent> places;
  for (const BatchOperand& operand : group) {
    const Arc arc = arc_of(operand.layout, period);
    const uint64_t start = (arc.start + period - origin) % period;
    const bool wraps = arc.length > period - start;
    places.push_back({wraps ? 0 : start, wraps ? period : start + arc.length});
  }
  // Whichever way the operands cover less of the whole.
  double in_rows = 0, in_memory = 0, span = 0;
  for (size_t i = 0; i < group.size(); ++i) {
    in_rows += double(places[i].end - places[i].begin);
    in_memory += double(group[i].extent.end - group[i].extent.begin);
    span = max(span, double(group[i].extent.end - group[0].extent.begin));
  }
  if (in_rows / double(period) >= in_memory / span) return;
  for (size_t i = 0; i < group.size(); ++i) group[i].swept = places[i];
  sort_by_swept(group);
}

bool visit_group(std::span<BatchOperand> group, PairVisitor visit) {
  if (group.size() == 1 || std::ranges::none_of(group, &BatchOperand::is_written)) return true;
  sweep_along_rows(group);
  std::vector<const BatchOperand*> open_inputs, open_outputs;
  const auto sweep = [&](std::vector<const BatchOperand*>& open, const BatchOperand& operand) {
    std::erase_if(open, [&](const BatchOperand* x) { return !x->swept.meets(operand.swept); });
    return std::ranges::all_of(open, [&](const BatchOperand* other) {
      return !other->extent.meets(operand.extent) ||
             are_interleaved(operand.layout, other->layout) ||
             visit(max(operand.position, other->position), min(operand.position, other->position));
    });
  };
  for (const BatchOperand& operand : group) {
    if (!sweep(open_outputs, operand) || (operand.is_written && !sweep(open_inputs, operand)))
      return false;
    (operand.is_written ? open_outputs : open_inputs).push_back(&operand);
  }
  return true;
}

}  // namespace

void BatchOperands::add(const Layout& layout, Index position, bool is_written) {
  if (Extent extent; find_extent(layout, extent) && !extent.is_empty())
    operands_.push_back({extent, extent, layout, position, is_written});
}

bool BatchOperands::for_each_doubtful_pair(PairVisitor visit) {
  sort_by_swept(operands_);
  for (size_t first = 0, next = 0; first < operands_.size(); first = next) {
    uintptr_t end = operands_[first].extent.end;
    for (; next < operands_.size() && operands_[next].extent.begin < end; ++next)
      end = max(end, operands_[next].extent.end);
    if (!visit_group({&operands_[first], next - first}, visit)) return false;
  }
  return true;
}

}  // namespace gemmkit::runtime
