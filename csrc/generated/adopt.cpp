#include "generated/adopt.h"

#include "generated/run.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

constexpr Index max_worker_bytes = 64 << 20;

bool is_read_as(DType type, DType accumulator) {
  return type == accumulator || (accumulator == DType::f32 && is_half(type));
}

Signature::Storage storage_of(const Matrix& x) {
  return {Index(x.type), x.row_stride, x.col_stride};
}

const char* obstacle(const Job& job, const Plan& plan) {
  const DType accumulator = job.kernels->accumulator;
  if (plan.route == Route::scale) return "it has no sum to compute";
  if (job.family == Family::bf16_dot) return "its plan uses the bfloat16 dot instruction";
  if ((job.family != Family::f32 && job.family != Family::f64) || plan.arithmetic.as_real)
    return "it is not a real floating-point product";
  if (plan.arithmetic.has_scheme()) return "its plan uses fast math";
  if (plan.schedule.on_matrix_unit) return "its plan uses the matrix unit";
  if (plan.schedule.across) return "its plan runs across the stack";
  if (job.packed_a) return "its plan broadcasts a prepacked operand";
  if (job.packed_b && !has_plain_panels(*job.packed_b)) return "its weights are quantised";
  if (!is_read_as(job.a.type, accumulator) || !is_read_as(job.b.type, accumulator))
    return "an operand needs a conversion other than from half precision to float32";
  if (job.computed_part(plan.schedule) != Triangle::all)
    return "its plan computes only one triangle";
  if (plan.schedule.split_k_slots > 0) return "its plan shares the sum out among the workers";
  if (plan.arithmetic.form == Form::dot && !job.b.has_contiguous_cols())
    return "its plan takes dot products of a packed copy";
  return nullptr;
}

const char* read_signature(Job& job, const Machine& machine, const Plan& plan,
                           Signature& signature) {
  if (!job.kernels) return "no kernel takes its types";
  if (job.table != machine.backend->kernels)
    return "strict mode emulates the fused multiply-add on this backend";
  adopt(job, plan);
  if (const char* reason = obstacle(job, plan)) return reason;
  const Packed* packed = job.packed_b;
  const Matrix b =
      packed ? Matrix{nullptr, bytes_per_depth(*packed), size_of(packed->type), packed->type}
             : job.b;
  signature = {.m = job.m,
               .n = job.n,
               .k = job.k,
               .a = storage_of(job.a),
               .b = storage_of(b),
               .c = storage_of(job.c),
               .panel_width = packed ? packed->panel_width : 0,
               .panel_bytes = packed ? packed->panel_bytes : 0,
               .family = Index(job.family),
               .form = Index(plan.arithmetic.form),
               .kc = min(plan.arithmetic.kc, job.k),
               .only_scales = job.beta.is_zero() && !job.epilogue};
  return nullptr;
}

// The Plan's grid of tasks, along the edges of the kernel's tiles.
void cut(const Job& job, const GeneratedKernel& kernel, Plan& plan) {
  Schedule& s = plan.schedule;
  const Index row_units = ceil_div(job.m, kernel.row_unit);
  const Index col_units = ceil_div(job.n, kernel.col_unit);
  s.tile_rows = static_cast<int>(kernel.row_unit);
  s.tile_cols = static_cast<int>(kernel.col_unit);
  s.row_tasks = min(s.row_tasks, row_units);
  s.col_tasks = min(s.col_tasks, col_units);
  s.mc = min(job.m, ceil_div(row_units, s.row_tasks) * s.tile_rows);
  s.nc = s.task_cols = min(job.n, ceil_div(col_units, s.col_tasks) * s.tile_cols);
  s.depth_step = plan.arithmetic.kc;
  s.pack_lhs = kernel.lhs_row > 0;
  s.pack_rhs = kernel.rhs_bytes > 0;
  s.shared_lhs = s.shared_rhs = s.fixed_size = s.transposes_rhs = s.streams_rhs = false;
  plan.tasks = s.row_tasks * s.col_tasks * ceil_div(job.products, s.task_products);
  s.workers = static_cast<int>(min<Index>(s.workers, plan.tasks));
}

void lay_out_scratch(const Job& job, const GeneratedKernel& kernel, Plan& plan) {
  const Schedule& s = plan.schedule;
  const auto rows_of = [&](Index bytes) {
    return min(saturating_product(bytes, s.mc), max_worker_bytes);
  };
  ScratchLayout& layout = plan.scratch = {};
  layout.lhs = kernel.rhs_bytes;
  layout.staging = layout.lhs + rows_of(kernel.lhs_row);
  if (stages(job, plan))
    layout.staging_row = round_up(s.task_cols * size_of(job.kernels->accumulator), cache_line);
  layout.worker_bytes = layout.staging + rows_of(layout.staging_row);
}

}  // namespace

const char* signature_of(const Problem& problem, const Machine& machine, const Plan& plan,
                         Signature& signature) {
  Job job(problem, machine, plan.arithmetic.strict);
  return read_signature(job, machine, plan, signature);
}

bool adopt_generated(const Problem& problem, const Machine& machine, const GeneratedKernel& kernel,
                     Plan& plan) {
  Job job(problem, machine, plan.arithmetic.strict);
  Signature signature;
  if (read_signature(job, machine, plan, signature) || signature != kernel.signature) return false;
  Plan adopted = plan;
  adopted.generated = &kernel;
  cut(job, kernel, adopted);
  lay_out_scratch(job, kernel, adopted);
  if (adopted.scratch.worker_bytes >= max_worker_bytes) return false;
  adopted.skips_driver = adopted.tasks == 1 && !job.epilogue && !job.packed_b &&
                         job.k <= plan.arithmetic.kc &&
                         adopted.scratch_bytes() <= stack_scratch_bytes;
  plan = adopted;
  return true;
}

}  // namespace gemmkit
