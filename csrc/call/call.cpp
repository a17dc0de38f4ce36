#include "call/call.h"

namespace gemmkit::runtime {
namespace {

// A product may still be called after this thread's destructors have run: from a later one, or
// from an atexit handler. It then uses a buffer of its own.
constinit thread_local bool thread_is_ending = false;

struct ThreadScratch {
  Buffer buffer;
  ~ThreadScratch() { thread_is_ending = true; }
};
thread_local ThreadScratch thread_scratch;

}  // namespace

Byte* Call::reserve(Index bytes) {
  if (!lender_ && !thread_is_ending) {
    lender_ = &thread_scratch.buffer;
    buffer_ = static_cast<Buffer&&>(*lender_);
  }
  return buffer_.grow(bytes);
}

bool Call::reverse_next_pass() {
  static constinit thread_local bool backwards = true;
  return backwards = !backwards;
}

void Call::run(int workers, Index tasks, Task task, const void* context) {
  run_on_pool(workers, tasks, task, context, interrupt_);
}

}  // namespace gemmkit::runtime
