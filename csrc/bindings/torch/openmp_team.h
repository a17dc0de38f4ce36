// Runs gemmkit's tasks on the threads of an OpenMP runtime that another library has loaded. Two
// pools in one program would each spin, after their own work, on the cores that the other needs.
#pragma once

#include <atomic>
#include <memory>
#include <new>

#include "core/host.h"
#include "runtime/float_env.h"

namespace gemmkit::bindings {

// GNU's runtime has these, and LLVM's and Intel's have them too, except on Windows.
struct OpenMpEntries {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  int (*thread_number)();
};

class OpenMpTeam final : public Executor {
 public:
  explicit OpenMpTeam(const OpenMpEntries& entries) : entries_(entries) {}

  void stop_with(CancelSource& source) { cancel_ = &source; }

  void run(int workers, Index tasks, Task task, const void* context) override {
    std::unique_ptr<Share[]> shares(workers > 1 ? new (std::nothrow) Share[workers] : nullptr);
    if (!shares) return LoneWorker(cancel_).run(1, tasks, task, context);
    for (int worker = 0; worker < workers; ++worker) {
      shares[worker].next = ceil_div(tasks * worker, workers);
      shares[worker].end = ceil_div(tasks * (worker + 1), workers);
    }
    TeamRegion region{*this, workers, shares.get(), task, context, runtime::float_mode()};
    // The whole team, as PyTorch asks for: GNU's runtime ends the threads that a region leaves out.
    entries_.parallel(work, &region, 0, 0);
  }

 private:
  struct alignas(2 * cache_line) Share {
    std::atomic<Index> next;
    Index end;
  };
  struct TeamRegion {
    const OpenMpTeam& team;
    int workers;
    Share* shares;
    Task task;
    const void* context;
    runtime::FloatMode mode;
  };

  // The team may be smaller than `workers`, so each goes on to the others' shares.
  static void work(void* data) {
    const TeamRegion& region = *static_cast<TeamRegion*>(data);
    const int worker = region.team.entries_.thread_number();
    if (worker >= region.workers) return;
    const runtime::FloatMode own_mode = runtime::exchange_float_mode(region.mode);
    for (int visited = 0; visited < region.workers; ++visited) {
      Share& share = region.shares[(worker + visited) % region.workers];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task >= share.end || region.team.cancel_->wants_stop(worker)) break;
        region.task(region.context, task, worker);
      }
    }
    runtime::exchange_float_mode(own_mode);
  }

  const OpenMpEntries& entries_;
  CancelSource* cancel_ = nullptr;
};

}  // namespace gemmkit::bindings
