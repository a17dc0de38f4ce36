// Every fitted constant of the cost model, as CONSTANT(name, value). They describe gemmkit's own
// code and caches in general, and no one CPU. `python -m bench fit` fits them to recordings.
// This is a list to be included, and so has no include guard.

// clang-format off
// Cycles of the loops around the kernels.
CONSTANT(call, 910)  // A whole call of a tiny product from Python, but for its sums.
CONSTANT(driver, 260)  // What a call adds if it goes through the driver.
CONSTANT(block, 47)  // Starting a task, a block, its packing, or a row or column of its tiles.
CONSTANT(launch, 7.4)  // Calling a kernel, or starting to transpose or gather a strip.
CONSTANT(tile, 14)  // Starting and ending a tile. A plain tile takes a quarter of it.

// Cycles from the sums to C.
CONSTANT(store, 2)  // Storing a vector from its register.
CONSTANT(finish_call, 57)  // Passing a tile to kernel/finish.h in place of that.
CONSTANT(finish_vector, 2.8)  // One vector there.
CONSTANT(activation, 19)  // One vector of GELU and its like, or of requantising.
CONSTANT(scatter, 1.4)  // Storing one element by itself.
CONSTANT(column_store, 0.52)  // Storing 16 bytes of a column-major C.
CONSTANT(lane_sum, 1.4)  // Adding up the lanes of one dot product.

// Cycles of packing.
CONSTANT(copy, 2.1)  // Copying a vector.
CONSTANT(transpose, 3.9)  // Transposing a vector.
CONSTANT(narrow_end, 11)  // Ending a row of 8-bit or 16-bit elements, which no masked load takes.
CONSTANT(gather, 1.3)  // Copying one element by itself.

// What one step of a kernel does beside its sums.
CONSTANT(widen, 1.1)  // Multiply-adds that widening a vector of 16-bit floats is worth.
CONSTANT(decode, 3.2)  // The same for a vector of quantised weights or of bytes.
CONSTANT(integer_multiply, 0.42)  // A factor on `FamilyKernels::cycles` for 32-bit and 64-bit integers.
CONSTANT(mask, 2.9)  // Loads that a partial vector adds, where masks are not free.
CONSTANT(broadcast, 0.34)  // Cycles of the load ports for one element of A.
CONSTANT(shuffle, 0.51)  // Cycles for each 16 bytes of B that are transposed in registers.
CONSTANT(rolled_step, 0.16)  // Cycles that a loop adds if it prefetches or strides, and so is not unrolled.
CONSTANT(aliased_load, 0.34)  // Cycles for a load from more lines than one set of L1 holds.
CONSTANT(overlapped_steps, 14)  // Steps of a chain of sums that run beside the chain before it.
CONSTANT(port_clash, 0.38)  // The part of the loads' time that adds to multiply-adds that take as long.

// Caches.
CONSTANT(l1_usable, 0.21)  // The part of L1 that can be filled before reads begin to miss.
CONSTANT(l2_usable, 0.85)  // The same for L2.
CONSTANT(l3_usable, 0.69)  // The same for L3.
CONSTANT(cooled, 0.13)  // The part of the operands that the rest of a program pushes out to L3.
CONSTANT(evicted, 0.0056)  // The part that it pushes out to memory, and the chance that workers sleep.
CONSTANT(exposed, 0.26)  // The part of a transfer's time that adds to sums that take as long.

// The hardware's prefetcher. A jump is a read that it has not foreseen.
CONSTANT(l2_jump, 1.3)  // Cycles for a jump into L2.
CONSTANT(jump, 0.15)  // The part of the latency that one into L3 or memory costs, as several overlap.
CONSTANT(followed_pages, 32)  // With so many pages read side by side, every second visit is a jump.
CONSTANT(restart, 4.4)  // Jumps until it has found a run that begins beside others.
CONSTANT(overshoot, 450)  // Bytes that it reads past the end of a long run.
CONSTANT(prefetched_jump, 0.66)  // The part of the jumps that software prefetches leave.

// Workers.
CONSTANT(meeting, 1.9)  // Hand-offs to start two workers and wait for both.
CONSTANT(task, 0.29)  // Hand-offs to take a task.
CONSTANT(shared_line, 0.07)  // Hand-offs to fetch a line that another worker has written.
CONSTANT(seam, 9)  // Such lines in each row of C that two tasks share, if the sum is short.
CONSTANT(crowding, 0.082)  // How much slower each core is when others work too.
// clang-format on
