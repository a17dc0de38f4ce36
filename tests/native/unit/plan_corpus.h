// A seeded corpus of problems to plan. It is the same on every host and with every compiler, so
// no expression here draws twice where C++ leaves the order open.
#pragma once

#include <initializer_list>

#include "../conformance/values.h"
#include "engine/engine.h"
#include "engine/prepack.h"

namespace gemmkit {

// Its operands have addresses but no memory.
class CorpusCase {
 public:
  CorpusCase(uint64_t seed, const Machine& machine) : random_(seed) {
    draw_sizes();
    draw_types();
    problem.a = draw_matrix(0, problem.m, problem.k, problem.a.type);
    problem.b = draw_matrix(1, problem.k, problem.n, problem.b.type);
    problem.c = draw_matrix(2, problem.m, problem.n, problem.c.type);
    if (random_.one_in(5)) problem.beta = {1};
    if (random_.one_in(200)) problem.alpha = {0};
    if (random_.one_in(8)) draw_epilogue();
    if (random_.one_in(20) && problem.a.type == problem.b.type)
      make_symmetric();
    else if (random_.one_in(7))
      draw_packed(machine);
    else if (random_.one_in(6))
      draw_stack();
    draw_settings();
    if (random_.one_in(10)) draw_overrides();
    settings.knobs.fast_math = random_.one_in(8);
  }
  CorpusCase(const CorpusCase&) = delete;

  Problem problem;
  Settings settings;
  PlanOverrides overrides;

 private:
  Index draw_size(Index highest) {
    const Index size = random_.of_any_size(highest);
    return random_.one_in(4) ? Index{1} << (63 - __builtin_clzll(size)) : size;
  }

  void draw_sizes() {
    struct Sizes {
      Index m, n, k;
    };
    const Sizes highest = random_.pick<Sizes>({{8191, 8191, 8191},
                                               {8191, 8191, 8191},
                                               {127, 127, 127},
                                               {15, 16383, 16383},
                                               {16383, 15, 16383},
                                               {127, 127, 1 << 20},
                                               {65535, 2047, 255}});
    problem.m = draw_size(highest.m);
    problem.n = draw_size(highest.n);
    problem.k = draw_size(highest.k);
    if (random_.one_in(8)) problem.m += 64, problem.n += 64;
    if (random_.one_in(20)) problem.n = problem.k = random_.between(2, 9);
    if (random_.one_in(300)) problem.k = 0;
  }

  void draw_types() {
    using enum DType;
    struct Types {
      DType a, b, c;
    };
    const Types types =
        random_.one_in(2) ? random_.pick<Types>({{f32, f32, f32}, {f32, f32, f32}, {f64, f64, f64}})
                          : random_.pick<Types>({{c64, c64, c64},
                                                 {c128, c128, c128},
                                                 {f32, c64, c64},
                                                 {f32, f64, f64},
                                                 {f16, f16, f16},
                                                 {f32, f16, f32},
                                                 {bf16, bf16, bf16},
                                                 {bf16, bf16, f32},
                                                 {i8, i8, i32},
                                                 {u8, i8, i32},
                                                 {i8, u8, i32},
                                                 {u8, u8, u8},
                                                 {boolean, boolean, boolean},
                                                 {i16, i16, i16},
                                                 {i32, i32, i32},
                                                 {i64, i64, i64}});
    problem.a.type = types.a;
    problem.b.type = types.b;
    problem.c.type = types.c;
    if (is_byte(types.a) && types.c == i32 && random_.one_in(3)) {
      problem.a_zero_point = static_cast<int32_t>(random_.between(0, 1));
      problem.b_zero_point = static_cast<int32_t>(random_.between(0, 1));
    }
  }

  // Row-major or column-major; dense, padded, strided, reversed or broadcast.
  Matrix draw_matrix(int place, Index rows, Index cols, DType type) {
    const bool by_cols = random_.one_in(place == 2 ? 8 : 3);
    const Index step = size_of(type) * (random_.one_in(12) ? random_.pick({2, 3, -1}) : 1);
    const Index padding = random_.one_in(8) ? random_.of_any_size(1024) : 0;
    const Index line = ((by_cols ? rows : cols) + padding) * magnitude(step);
    const bool is_broadcast = place != 2 && random_.one_in(20);
    const Matrix matrix{places_ + place, is_broadcast && random_.one_in(2) ? 0 : line,
                        is_broadcast && random_.one_in(2) ? 0 : step, type};
    return by_cols ? matrix.transposed() : matrix;
  }

  void make_symmetric() {
    problem.n = problem.m;
    problem.b = problem.a.transposed();
    problem.c = draw_matrix(2, problem.m, problem.m, problem.c.type);
  }

  void draw_epilogue() {
    const DType type = problem.c.type;
    if (type == DType::i32 && is_byte(problem.a.type)) {
      epilogue_.scale = {places_ + 3, 0, 4, DType::f32};
      problem.c = draw_matrix(2, problem.m, problem.n, random_.pick({DType::i8, DType::f32}));
    } else if (!is_integral(type)) {
      epilogue_.bias = {places_ + 3, 0, size_of(type), type};
      if (random_.one_in(3)) epilogue_.residual = draw_matrix(3, problem.m, problem.n, type);
      if (!is_complex(type))
        epilogue_.activation = random_.pick({Activation::none, Activation::gelu});
    }
    problem.epilogue = &epilogue_;
  }

  void draw_packed(const Machine& machine) {
    const bool is_lhs = random_.one_in(4);
    const DType type = is_lhs ? problem.a.type : problem.b.type;
    packed_ = {.data = places_ + 4,
               .depth = problem.k,
               .width = is_lhs ? problem.m : problem.n,
               .type = type};
    if (type == DType::f32 && random_.one_in(2)) {
      packed_.bits = random_.pick({4, 8});
      packed_.group = random_.pick({32, 128});
    }
    if (!lay_out(packed_, machine)) return;
    (is_lhs ? problem.packed_a : problem.packed_b) = &packed_;
    (is_lhs ? problem.a : problem.b) = {.type = type};
  }

  void draw_stack() {
    const auto extent = [](const Matrix& matrix, Index rows, Index cols) {
      return max(rows * magnitude(matrix.row_stride), cols * magnitude(matrix.col_stride));
    };
    StackAxis next{1, extent(problem.a, problem.m, problem.k),
                   extent(problem.b, problem.k, problem.n),
                   extent(problem.c, problem.m, problem.n)};
    problem.stack = stack_;
    problem.stack_rank = random_.pick({1, 1, 2});
    for (int axis = problem.stack_rank - 1; axis >= 0; --axis) {
      const Index size = draw_size(axis ? 15 : 1023), shared = random_.between(0, 4);
      stack_[axis] = {size, shared == 0 ? 0 : next.a, shared == 1 ? 0 : next.b, next.c};
      next.a *= size;
      next.b *= size;
      next.c *= size;
    }
  }

  void draw_settings() {
    settings.threads = random_.pick({1, 1, 2, 2, 3, 4, 8, 16, 64, 200});
    settings.strict = random_.one_in(6);
    if (!random_.one_in(10)) return;
    // By name, so that a new knob leaves the corpus as it is.
    for (const auto knob :
         {&Knobs::parallel_threshold, &Knobs::par_mnk_per_worker, &Knobs::parallel_oversample,
          &Knobs::packed_oversample, &Knobs::kc, &Knobs::mc_reg_panels, &Knobs::nc_reg_panels,
          &Knobs::lhs_pack_threshold, &Knobs::rhs_pack_threshold, &Knobs::shared_lhs_mnk,
          &Knobs::direct_bytes, &Knobs::small_k_threshold, &Knobs::small_mn_dim,
          &Knobs::deep_kc_bytes, &Knobs::gemv_threshold, &Knobs::gemv_parallel_bytes,
          &Knobs::k_stream_max}) {
      Index& value = settings.knobs.*knob;
      if (random_.one_in(4))
        value = value ? random_.between(ceil_div(value, 4), 4 * value) : draw_size(255);
    }
  }

  void draw_overrides() {
    PlanOverrides& o = overrides;
    if (random_.one_in(3)) o.route = random_.between(1, 6);
    for (Index* flag : {&o.form, &o.transposed, &o.pack_lhs, &o.pack_rhs, &o.sweep_down,
                        &o.prefetch_lhs, &o.prefetch_c, &o.streams_rhs})
      if (random_.one_in(8)) *flag = random_.between(0, 1);
    for (Index* size : {&o.kc, &o.mc, &o.nc, &o.depth_step, &o.rhs_lookahead})
      if (random_.one_in(8)) *size = draw_size(2047);
    for (Index* count : {&o.tile_rows, &o.workers})
      if (random_.one_in(8)) *count = random_.between(1, 6);
    if (random_.one_in(8)) o.tile_cols = 8 * random_.between(1, 8);
  }

  conformance::Random random_;
  Byte places_[5];
  Epilogue epilogue_;
  Packed packed_;
  StackAxis stack_[2];
};

}  // namespace gemmkit
