// gemmkit_predict: the cost model's ranking, as text.
#include "capi/request.h"
#include "predict/rank.h"

namespace gemmkit::capi {
namespace {

constexpr gemmkit_search default_search = GEMMKIT_SEARCH_INIT;
constexpr Index max_elements = Index{1} << 56;  // Their bytes fit an Index, several times over.

bool find_machine(const gemmkit_search& search, Machine& found) {
  using namespace predict;
  if (search.size != sizeof search || (search.server && search.hardware)) return false;
  found = machine();
  if (search.server) {
    const KnownMachine* known =
        find_named(known_machines, known_machine_count, Token(search.server));
    if (known) found = machine_of(*known);
    return known;
  }
  const gemmkit_hardware* given = search.hardware;
  if (!given) return true;
  if (given->size != sizeof *given || !given->isa) return false;
  const auto or_usual = [](double value, double usual) { return value == 0 ? usual : value; };
  const Cpu cpu{
      .name = nullptr,
      .ghz = given->ghz,
      .vector_bytes = 0,
      .fma_per_cycle = given->fma_per_cycle,
      .loads_per_cycle = given->loads_per_cycle,
      .fma_latency = given->fma_latency,
      .l2_gbps = given->l2_gbps,
      .l3_gbps = given->l3_gbps,
      .memory_gbps = given->memory_gbps,
      .total_memory_gbps = given->total_memory_gbps,
      .l3_latency_ns = or_usual(given->l3_latency_ns, generic_cpu.l3_latency_ns),
      .memory_latency_ns = or_usual(given->memory_latency_ns, generic_cpu.memory_latency_ns),
      .handoff_ns = given->handoff_ns,
      .wake_ns = or_usual(given->wake_ns, generic_cpu.wake_ns)};
  const Cores cores{given->cores, given->cores_per_l3, given->slow_cores,
                    or_usual(given->slow_core_speed, 1)};
  found = described_machine(given->isa, {given->l1d_bytes, given->l2_bytes, given->l3_bytes}, cpu,
                            cores);
  return is_plausible(found);
}

// The elements from the first of a matrix to its last, or more than `max_elements`.
Index reach_of(const gemmkit_matrix& x) {
  const auto along = [](Index size, Index stride) {
    const Index distance = magnitude(clamp(stride, -max_elements, max_elements));
    return size > 1 ? min(saturating_product(size - 1, distance), max_elements) : 0;
  };
  return 1 + along(x.rows, x.row_stride) + along(x.cols, x.col_stride);
}

// What check_memory finds without looking at an address.
gemmkit_status check_sizes(const GemmArguments& arguments, Index batch_count) {
  if (const gemmkit_status status = check_shapes(arguments)) return status;
  const auto& [a, b, c, options] = arguments;
  if (c->rows < 0 || c->cols < 0 || a->cols < 0 || batch_count < 0) return GEMMKIT_BAD_SHAPE;
  const auto times_stack = [&](Index x) {
    return saturating_product(x, max<Index>(batch_count, 1));
  };
  const gemmkit_matrix* const matrices[] = {a, b, c, options->bias, options->residual};
  for (const gemmkit_matrix* x : matrices)
    if (x && times_stack(max(reach_of(*x), saturating_product(x->rows, x->cols))) > max_elements)
      return GEMMKIT_TOO_LARGE;
  const Index work = times_stack(saturating_product(c->rows * c->cols, a->cols));
  return work == largest_index ? GEMMKIT_TOO_LARGE : GEMMKIT_OK;
}

// The planner reads addresses to tell which operands are present, and whether B is A's transpose.
// So a matrix that has none is given a distinct one.
const gemmkit_matrix* with_address(const gemmkit_matrix* given, gemmkit_matrix& copy) {
  if (!given || given->data) return given;
  copy = *given;
  copy.data = &copy;
  return &copy;
}

}  // namespace
}  // namespace gemmkit::capi

using namespace gemmkit;
using namespace gemmkit::capi;

gemmkit_status gemmkit_predict(const gemmkit_matrix* a, const gemmkit_matrix* b,
                               const gemmkit_matrix* c, const gemmkit_options* options,
                               const gemmkit_search* search, gemmkit_prediction* best,
                               size_t* count) {
  if (!backend()) return GEMMKIT_UNSUPPORTED_ISA;
  if (!count || (*count && !best)) return GEMMKIT_NULL_POINTER;
  if (!search) search = &default_search;
  gemmkit_options placed;
  if (const gemmkit_status status = read_options(options, placed)) return status;
  options = &placed;
  if (placed.stack || placed.scale || placed.map) return GEMMKIT_BAD_OPTION;
  Machine hardware;
  predict::Space space;
  if (!find_machine(*search, hardware) || (search->only && !read_space(search->only, space)))
    return GEMMKIT_BAD_OPTION;
  if (const gemmkit_status status = check_sizes({a, b, c, options}, search->batch_count))
    return status;

  gemmkit_matrix copies[4];
  if (a->type == GEMMKIT_PACKED || b->type == GEMMKIT_PACKED) return GEMMKIT_UNSUPPORTED_TYPES;
  placed.bias = with_address(options->bias, copies[2]);
  placed.residual = with_address(options->residual, copies[3]);
  const GemmArguments arguments{with_address(a, copies[0]), with_address(b, copies[1]), c, &placed};
  TranslatedProduct product;
  if (const gemmkit_status status = product.translate(arguments)) return status;
  Problem& problem = product.problem;
  const StackAxis stack{search->batch_count, reach_of(*a) * size_of(problem.a.type),
                        reach_of(*b) * size_of(problem.b.type),
                        reach_of(*c) * size_of(problem.c.type)};
  problem.stack = &stack;
  problem.stack_rank = search->batch_count != 1;

  const bool is_this_machine = !search->server && !search->hardware;
  const int all = is_this_machine ? 0 : min(hardware.cores.count, max_threads);
  const Settings settings =
      settings_for(options->threads ? options->threads : all, options->strict);
  Plan usual;
  if (gemmkit::make_plan(problem, hardware, settings, usual) != Status::ok)
    return GEMMKIT_UNSUPPORTED_TYPES;
  const PlanOverrides nothing;
  if (search->same_bits) space.same_bits_as = &nothing;

  const auto capacity = static_cast<Index>(min<size_t>(*count, predict::max_candidates));
  const auto take = [&](Index place, const predict::Candidate& found) {
    gemmkit_prediction& slot = best[place];
    slot.seconds = found.plan.seconds;
    slot.same_bits = predict::same_bits(found.plan, usual);
    describe(found.forced, WordWriter(slot.choices, sizeof slot.choices));
    describe(found.plan, WordWriter(slot.plan, sizeof slot.plan));
  };
  *count = static_cast<size_t>(predict::rank(problem, hardware, settings, space, capacity, take));
  return GEMMKIT_OK;
}
