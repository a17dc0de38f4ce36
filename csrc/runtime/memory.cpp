#include "runtime/memory.h"

#include <bit>
#include <new>

#include "runtime/os.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#endif

namespace gemmkit::runtime {
namespace {

constexpr Index huge_page = os::huge_page_bytes;
constexpr Index largest_buffer = PTRDIFF_MAX / 2;
constexpr std::align_val_t alignment{cache_line};

// Scratch of this size gets a whole huge page. On small pages, scattered over physical memory, a
// block that is meant to fill half of L2 overfills some of its sets.
constexpr Index min_huge_scratch = 256 << 10;

constinit std::atomic<Index> allocations{0};

// Makes AddressSanitizer report any access past the first `bytes`.
void expose([[maybe_unused]] const Buffer& buffer, [[maybe_unused]] Index bytes) {
#if defined(__SANITIZE_ADDRESS__)
  ASAN_POISON_MEMORY_REGION(buffer.data(), buffer.size());
  ASAN_UNPOISON_MEMORY_REGION(buffer.data(), bytes);
#endif
}

}  // namespace

Buffer::Buffer(Index bytes) {
  if (bytes < 0 || bytes > largest_buffer) return;
  void* memory = bytes >= huge_page ? os::map_pages(bytes)
                                    : operator new(max<Index>(bytes, 1), alignment, std::nothrow);
  if (!memory) return;
  data_ = static_cast<Byte*>(memory);
  size_ = bytes;
  allocations.fetch_add(1, std::memory_order_relaxed);
}

void Buffer::release() {
  expose(*this, size_);
  if (size_ >= huge_page)
    os::unmap_pages(data_, size_);
  else
    operator delete(data_, alignment);
}

Byte* Buffer::grow(Index bytes) {
  if (bytes > size_) [[unlikely]] {
    if (bytes > largest_buffer) return nullptr;
    *this = Buffer();  // First, since memory may be too short for both.
    *this = Buffer(bytes >= min_huge_scratch ? round_up(bytes, huge_page)
                                             : std::bit_ceil(static_cast<size_t>(bytes)));
    if (!data_) *this = Buffer(bytes);
    if (!data_) return nullptr;
  }
  expose(*this, bytes);
  return data_;
}

Index allocation_count() { return allocations.load(std::memory_order_relaxed); }

Byte* Workspace::reserve(Index bytes) {
  Byte* memory = buffer_.grow(bytes);
  size_.store(buffer_.size(), std::memory_order_relaxed);
  return memory;
}

}  // namespace gemmkit::runtime
