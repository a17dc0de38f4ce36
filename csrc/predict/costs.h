// What the time model knows of gemmkit's own code, whatever the hardware and the shape.
// tools/fit_model.py fits these values to timings, and rewrites them here.
#pragma once

namespace gemmkit::predict {

struct Costs {
  // Cycles of the loops around the kernels.
  double call = 521;
  double job = 282;  // More for a call that goes through the driver.
  double epilogue = 18.4;
  double task = 25;
  double driver = 36.5;  // For each product of a task that goes through the blocked loops.
  double block = 51.3;
  double launch = 35.5;
  double aligning = 53.6;
  double tile = 3.26;
  double tile_vector = 1.38;  // To store one vector of C from a register.
  double tile_row = 2.15;
  double partial_sum_vector = 2.07;
  double fixed_tile = 0.187;
  double finish = 23.3;
  double finish_row = 0.311;
  double general_column = 2.08;
  double general_vector = 2.33;
  double general_fused_vector = 28.4;
  double summed_vector = 3.19;
  double finish_vector = 1.53;
  double narrow_vector = 0.458;  // To convert it to C's type.
  double addend_vector = 3.99;
  double activation_vector = 21.8;  // For GELU, SiLU, sigmoid and tanh.
  double scatter_element = 1.56;
  double transposed_element = 0.406;
  double dot_launch = 78.3;
  double lane_sum = 1.63;
  double dot_tail = 0.38;
  double mirror_vector = 24.6;

  // One step of a tile. The units are multiply-adds, loads or cycles.
  double widen_fmas = 0.297;
  double decode8_fmas = 1.69;
  double decode4_fmas = 1.36;
  double widening_dot_fmas = 1.07;
  double integer_fmas = 0.295;
  double bf16_dot_fmas = 1.13;
  double bf16_dot_latency = 1.41;
  double broadcast_loads = 0.457;
  double straddle_loads = 2.32;
  double aligning_columns = 0.947;
  double partial_loads = 3.16;
  double partial_half_loads = 18;
  double prefetch_loads = 1.5;
  double prefetching_step = 0.0681;
  double prefetching_row = 0.0485;
  double narrow_row = 0.0495;
  double strided_narrow_row = 0.0876;
  double step = 0.0113;
  double port_clash = 0.0607;
  double dot_loads = 0.637;
  double tallest_dot_step = 0.083;
  double stream_loads = 1.06;
  double stream_fmas = 0.148;
  double interleaving_fmas = 3.66;
  double stream_row = 1.8;
  double transposing_fmas = 1.22;
  double transposing_loads = 0.49;
  double clamping_loads = 1.1;

  // Cycles of packing.
  double pack_call = 55.6;
  double pack_row = 2.25;
  double copy_vector = 0.981;
  double transpose_vector = 3.2;
  double group_vector = 1.5;
  double group_transpose_vector = 6.58;
  double gather_element = 1.62;
  double expand_vector = 0.642;
  double zero_point_vector = 4.58;

  // The part of each cache that holds data for its next use.
  double l1_usable = 0.709;
  double l2_usable = 1;
  double l3_usable = 0.874;
  double l2_kept_by_alternating = 1;
  double task_lost_to_alternating = 20.6;
  double l2_lost_to_stealing = 0.399;
  double tasks_stolen = 0.078;

  // Multiples of the time that the same bytes take in a few long streams.
  double l2_panel = 0.934;
  double l2_strided = 1.22;
  double straddled_lines = 0.0154;
  double l2_strided_lhs = 2.88;
  double l2_lhs = 0.993;
  double l2_output = 0.166;
  double l2_pack = 1.2;
  double l2_dots = 1.32;
  double l2_streams = 1.27;
  double l2_transposing = 0.0838;
  double crowded_transposing = 3.58;
  double far_panel = 0.636;
  double far_prefetched_panel = 0.826;
  double far_rows = 0.862;
  double far_prefetched_rows = 1.04;
  double far_lhs = 1.18;
  double far_prefetched_lhs = 1.34;
  double far_output = 0.372;
  double far_prefetched_output = 0.26;
  double far_output_downwards = 0.802;
  double far_dots = 1.12;
  double far_streams = 0.774;
  double far_transposing = 0.956;
  double far_prefetched_dots = 1.08;
  double far_copy = 1.11;
  double far_transpose = 1.3;
  double far_scratch = 0.832;
  double memory = 2.11;
  double written_back = 4.63;  // More for C, once it goes out to memory.
  double written_back_bytes = 0.351;

  // The hardware's prefetcher follows only so many streams, and takes some bytes to find each.
  double streams_followed = 220;
  double output_streams_followed = 1.16;
  double lost_streams = 0.0044;
  double lost_prefetched_streams = 0.0306;
  double lost_narrow_streams = 8.29;
  double narrow_visits = 0.389;
  double prefetched_narrow_visits = 0.0329;
  double lost_memory_streams = 4.23;
  double pages_mapped = 4650;
  double unmapped_streams = 0.0127;
  double stream_start_bytes = 60.6;
  double memory_stream_start_bytes = 186;
  double crowded_l2 = 0.482;  // For rows that are a power of two apart.

  // The part of a transfer that is not overlapped with other work.
  double l2_exposed = 0.246;
  double far_exposed = 0.578;
  double pack_exposed = 0.895;
  double memory_exposed = 0.0187;
  double first_pass_cover = 0.118;
  double panel_exposed = 0.397;
  double prefetched_panel_exposed = 0.072;
  double rows_exposed = 0.684;
  double prefetched_rows_exposed = 1;
  double columns_exposed = 0.994;
  double prefetched_columns_exposed = 1;
  double lhs_column_exposed = 0.883;
  double prefetched_lhs_column_exposed = 0.766;
  double lhs_exposed = 1;
  double prefetched_lhs_exposed = 0.849;
  double output_exposed = 0.55;
  double prefetched_output_exposed = 0.864;

  // Workers. The first two are parts of the work and of a task; the units of the rest are
  // hand-offs.
  double shared_slowdown = 0.0773;
  double last_task_wait = 0.00225;
  double handoffs = 1.03;
  double task_handoffs = 0.166;
  double seam_handoffs = 0.0126;  // For each line of C that two workers write.
  double moved_line_handoffs = 0.0161;
};

}  // namespace gemmkit::predict
