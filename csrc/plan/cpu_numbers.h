// Every fitted number of the planner, as NUMBER(name, default, CPU on which its rule was last
// fitted). It is a list to be included, and so has no include guard.
//
// A name that ends in _l1, _l2, _l3 or _fast is a multiple of that cache's size, where "fast" is
// what the hardware delivers as fast as the tiles take it. One that ends in _factor multiplies
// the knob `lhs_pack_threshold` or `rhs_pack_threshold`. A default marked `off` disables a rule
// that only some rows use. Numbers marked (bits) change default mode's results.

// clang-format off
// The memory system.
NUMBER(fast_l2, 1, icelake)  // The fast cache is this much of L2
NUMBER(fast_l3, 0, icelake)  // plus this much of L3.
NUMBER(resident_l1, 2. / 3, icelake)  // What stays in L1 while other data streams by. (bits)
NUMBER(l1_way_bytes, 4096, icelake)  // The period of L1's sets.
NUMBER(page_bytes, 4096, icelake)  // The hardware prefetcher stops at each page.
NUMBER(aliasing_bytes, 1024, zen5)  // Strides that are multiples of this crowd a few sets.

// Family, form and kc, in planner.cpp. (bits)
NUMBER(bf16_dot_min_side, 12, zen5)
NUMBER(bf16_dot_min_k, 32, zen5)
NUMBER(kc_l2, 1. / 256, zen3)  // The bytes of kc elements,
NUMBER(wide_kc_l2, 1. / 128, zen3)  // and if each has 8 bytes or more.
NUMBER(min_kc_bytes, 2048, zen3)
NUMBER(max_kc_bytes, 4096, zen3)
NUMBER(max_kc, 2048, zen3)

// The deep-K route, in planner.cpp. (bits)
NUMBER(deep_k_per_side, 16, zen5)  // The least k for each row or column of C.
NUMBER(deep_min_bytes, 192 << 10, zen5)  // Of the operands,
NUMBER(deep_dot_col_bytes, 128 << 10, zen5)  // and in the dot form, for each column.
NUMBER(deep_min_chunks, 8, icelake)  // Enough to share out,
NUMBER(deep_min_kc, 1024, icelake)  // unless they would be shallower than this.
NUMBER(split_gemv_min_k, 512, icelake)
NUMBER(split_gemv_max_row_bytes, 10 << 10, icelake)

// The other routes, in planner.cpp.
NUMBER(symmetric_min_vectors, 4, icelake)
NUMBER(symmetric_min_k, 64, icelake)

// The least side for a scheme, in scheme.cpp, over the bytes of sums that tiles update in a cycle. (bits)
NUMBER(strassen_side, 30, zen5)
NUMBER(three_products_side, 3, zen5)

// Cycles, in cost.cpp: rounded from a least-squares fit to the times of thin products in L2, each
// computed in every way, on AVX2 and on AVX-512. They choose the form. (bits)
NUMBER(read_cycles, 1, zen5)  // For each vector moved.
NUMBER(store_cycles, 3, zen5)
NUMBER(copy_cycles, 4, zen5)
NUMBER(every_second_cycles, 5, zen5)
NUMBER(transpose_cycles, 6, zen5)
NUMBER(gather_cycles, 2.4, zen5)  // For each element.
NUMBER(scatter_cycles, 2, zen5)
NUMBER(block_cycles, 2.6, zen5)  // For each 16 bytes of a column.
NUMBER(lane_sum_cycles, 3, zen5)  // To add up the lanes of one dot product.
NUMBER(tile_cycles, 15, zen5)  // For each call.
NUMBER(pack_cycles, 55, zen5)
NUMBER(finish_cycles, 110, zen5)
NUMBER(driver_cycles, 230, zen5)
NUMBER(next_product_cycles, 90, zen5)  // The driver's, for each further product of a stack.
NUMBER(fma_latency, 4, zen5)
NUMBER(fma_per_cycle, 2, zen5)
NUMBER(overlapping_max_k, 100, zen5)  // Of a tile that the CPU runs beside the next one.
NUMBER(loads_per_cycle, 2, zen5)
NUMBER(tile_slowdown, 1.2, zen5)  // Each is a time over that of the multiply-adds alone.
NUMBER(one_vector_slowdown, 1.5, zen5)  // Such a tile has a load for every multiply-add.
NUMBER(transposing_overlap, 0.9, zen5)
NUMBER(dot_slowdown, 1.6, zen5)
NUMBER(one_row_dot_slowdown, 3, zen5)
NUMBER(short_vector_dot_slowdown, 1.4, zen5)
NUMBER(compact_lhs_step_bytes, 256, zen5)  // A strided A costs nothing with steps up to this,
NUMBER(compact_lhs_max_k, 64, zen5)  // or with few of them.

// Packing, in access.cpp.
NUMBER(lhs_in_place_max_k, 16, zen5)
NUMBER(strided_lhs_l3, unlimited, off)  // In a larger tall product, any columns pay for packing A. (bits)
NUMBER(near_rhs_fast, 0, off)  // The largest B that tiles read well in place: "near".
NUMBER(near_rhs_factor, 10, zen5)
NUMBER(near_panel_row_bytes, 256, zen5)  // A near B with such rows is one panel already.
NUMBER(direct_pack_rows, 32, icelake)  // Rows of C from which the direct route copies B.
NUMBER(crowding_rhs_l2, unlimited, off)  // A larger B is packed at the plain threshold.
NUMBER(half_panels_factor, 0.5, icelake)  // To widen a prepacked 16-bit B once,
NUMBER(quantized_panels_factor, 0.5, icelake)
NUMBER(eager_rhs_l2, unlimited, off)  // A larger B is packed by one of the next two factors:
NUMBER(eager_factor, 0.5, zen3)  // this,
NUMBER(eager_evicted_factor, 1. / 8, zen3)  // or this if a tile's lines of B do not stay in L1.

// Tiles and streams, in access.cpp.
NUMBER(three_wide_max_vectors, 11, zen3)  // The longest row that three-vector tiles even out.
NUMBER(square_tile_max_vectors, 40, zen5)  // The longest row of a symmetric C that takes them.
NUMBER(stream_min_row_bytes, 512, icelake)  // Of B, for the stream kernels. (bits)
NUMBER(stream_k_per_row, 64, icelake)
NUMBER(strip_stream_min_k, 32, zen2)  // More rows than registers hold stream a B this deep
NUMBER(strip_stream_l2, 0.5, zen2)  // and larger than this.
NUMBER(straddling_stream_l3, 0.25, icelake)  // An unaligned B up to this size is streamed too,
NUMBER(straddling_stream_min_k, 8, icelake)
NUMBER(byte_stream_min_k, 16, icelake)

// Blocks, in blocking.cpp.
NUMBER(rhs_block_l2, 5. / 8, icelake)
NUMBER(thin_rhs_block_l2, 1. / 8, icelake)  // The block of B that only a few rows meet.
NUMBER(lhs_block_l2, 0.25, icelake)  // The packed block of A, if it meets one block of B.
NUMBER(reused_lhs_block_l2, 4, icelake)  // If it meets several, the less of this
NUMBER(reused_lhs_block_l3, 0.25, icelake)
NUMBER(repacking_min_rows, 240, zen5)  // Of a block of A for which B is packed again.
NUMBER(swept_block_l2, 0.5, icelake)  // The rows of A and C that a sweep down comes back to.
NUMBER(sums_l1, 0.5, icelake)  // Partial sums.
NUMBER(staging_l2, 1, icelake)
NUMBER(staging_side, 1024, icelake)  // The most rows of a block of sums, and its usual width.
NUMBER(align_min_tiles, 4, icelake)  // Across a B whose loads are worth aligning.
NUMBER(full_depth_fast, 0, off)  // A streamed B up to this size is read at full depth.
NUMBER(passes_l3, unlimited, off)  // A streamed B beyond this is read in shallow passes.
NUMBER(min_stream_lines, 1, icelake)  // Lines of each row that a visit is taken to read.
NUMBER(fixed_stream_divisor, 0, off)  // Of `k_stream_max`, whatever the tile.
NUMBER(deep_min_step, 64, icelake)  // Of k in one pass of the deep-K route,
NUMBER(deep_step, 1024, zen5)  // for an A with contiguous rows,
NUMBER(deep_strided_step, 0, off)  // and for another, in place of slices that fit L1,
NUMBER(deep_reread_l2, unlimited, off)  // unless tiles read larger operands than this again.

// The order of the tiles, in blocking.cpp.
NUMBER(store_bound_min_l1, unlimited, off)  // A larger C is written by rows, if k is small:
NUMBER(store_bound_max_k, 4, zen5)
NUMBER(long_rows_store_bound_max_k, 16, zen5)  // Its rows are longer than a page.
NUMBER(store_bound_min_tiles, 4, zen5)
NUMBER(few_tiles, 2, zen3)  // A row of tiles that is not worth a call of its own.
NUMBER(sweep_max_k, 128, zen5)  // For a sweep down that keeps a panel of B in L1.
NUMBER(near_c_fast, 1, icelake)  // A wider C sweeps down up to this size,
NUMBER(near_c_max_k, 32, icelake)  // this k,
NUMBER(near_c_tiles, unlimited, off)  // and so many tiles in a row.

// Prefetches, in prefetch.cpp.
NUMBER(reread_l2, 1, icelake)  // An operand that tiles read in place again and again
NUMBER(reread_l3, 0, icelake)  // is prefetched if it is larger than these together.
NUMBER(unprefetched_c_fast, 1, icelake)  // A larger C is prefetched.
NUMBER(cached_stack_l3, 0.375, zen5)  // The largest stack that may be in a cache.
NUMBER(probed_stack_l1, 4, zen5)  // For less, finding that out costs too much.
NUMBER(reread_min_tiles, 2, zen3)
NUMBER(panel_prefetch_l3, 0, icelake)  // The largest prepacked B that is not prefetched.
NUMBER(panel_lookahead_bytes, 0, off)  // In place of fetching a panel as several streams.
NUMBER(dot_unprefetched_rows, 4, icelake)  // So few rows of C take no prefetch,
NUMBER(dot_unprefetched_l3, unlimited, off)  // up to this size of B.
NUMBER(dot_lookahead_bytes, 2048, icelake)
NUMBER(column_lookahead_rows, 64, icelake)  // Of a B that is only a few tiles wide.
NUMBER(pass_lookahead_bytes, 512, zen4)  // Along rows that are longer than a page.
NUMBER(few_rows, 4, icelake)  // Of C.
NUMBER(few_rows_lookahead_bytes, 0, off)
NUMBER(wide_tile_bytes, 128, icelake)  // A tile with longer rows counts as wide.
NUMBER(wide_lookahead_rows, 8, icelake)  // Wide tiles prefetch down B,
NUMBER(narrow_lookahead_bytes, 256, icelake)  // and the others along its rows.
NUMBER(lhs_prefetch_min_bytes, 128, icelake)

// Workers and tasks, in partition.cpp.
NUMBER(sum_work, 1, icelake)  // The work of one multiply-add, in the knobs' unit.
NUMBER(work_per_cycle, 32, zen5)
NUMBER(epilogue_cycles, 15, zen5)  // For each vector of C, in place of `store_cycles`.
NUMBER(converting_store_cycles, 8, zen5)
NUMBER(direct_product_cycles, 10, zen5)  // In place of `next_product_cycles`.
NUMBER(shares_per_spare_worker, 100, zen5)  // The work that one beyond the CPUs must have.
NUMBER(alternate_min_l2, 0.75, icelake)  // One worker's bytes for which calls change direction,
NUMBER(alternate_max_l2, 16, zen5)
NUMBER(alternate_task_l2, 0.25, icelake)  // and the bytes of each task then.
NUMBER(stack_products_per_worker, 4, icelake)  // Enough to share out whole.
NUMBER(shared_rhs_copies, 4, zen5)  // That tasks would pack of B, for one shared copy to pay.
NUMBER(min_product_cycles, 100, icelake)
NUMBER(split_k_slots_l2, 0.25, icelake)
NUMBER(split_k_bytes_per_cycle, 4, icelake)  // Of a chunk's sums, stored and added by another core.
NUMBER(split_k_round_cycles, 6000, icelake)
NUMBER(wake_cycles, 120000, icelake)  // Shorter work is over before a sleeping worker can help.
NUMBER(task_cycles, 400, icelake)
NUMBER(far_bytes_per_cycle, 8, icelake)  // Read from beyond the fast cache,
NUMBER(fast_bytes_per_cycle, 8, icelake)
NUMBER(packed_bytes_per_cycle, 12, icelake)  // Written to L2.
NUMBER(lhs_pass_share, 0.5, icelake)  // The part of a pass over A that is not overlapped.
NUMBER(shared_line_cycles, 120, icelake)  // For a line of C that two tasks write.
NUMBER(stream_restart_cycles, 300, icelake)  // For each row of B that a task enters midway.
NUMBER(last_task_wait, 0.15, icelake)  // The part of a task spent waiting for the last worker.
NUMBER(symmetric_last_task_wait, 1, icelake)
// clang-format on
