// Aligned memory for scratch and for packed operands.
#pragma once

#include <atomic>

#include "core/host.h"

namespace gemmkit::runtime {

// Owns memory aligned to a cache line, on huge pages when it is large. It is not zeroed.
class Buffer {
 public:
  constexpr Buffer() = default;
  explicit Buffer(Index bytes);  // `data` is null if they cannot be had; never merely for 0 bytes.
  Buffer(Buffer&& other) noexcept { *this = static_cast<Buffer&&>(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(data_, other.data_);
    swap(size_, other.size_);
    return *this;
  }
  ~Buffer() {
    if (data_) release();
  }

  // For scratch: replaces memory that is smaller than `bytes`, contents lost. Null on failure.
  Byte* grow(Index bytes);

  Byte* data() const { return data_; }
  Index size() const { return size_; }  // At least what was asked for.

 private:
  void release();

  Byte* data_ = nullptr;
  Index size_ = 0;
};

// How many Buffers this process has allocated so far.
Index allocation_count();

// Scratch that grows on demand and serves one call at a time.
class Workspace final : public Scratch {
 public:
  Byte* reserve(Index bytes) override;
  Index size() const { return size_.load(std::memory_order_relaxed); }

  // Whoever offers it to a call takes it first. False if another call has it.
  bool try_acquire() { return !in_use_.exchange(true, std::memory_order_acquire); }
  void release() { in_use_.store(false, std::memory_order_release); }

 private:
  Buffer buffer_;
  std::atomic<Index> size_{0};
  std::atomic<bool> in_use_{false};
};

}  // namespace gemmkit::runtime
