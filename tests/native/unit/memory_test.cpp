#include "runtime/memory.h"

#include <doctest/doctest.h>

#include <cstring>

namespace gemmkit::runtime {
namespace {

uintptr_t address(const Byte* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

TEST_CASE("a buffer is aligned and can be written throughout") {
  for (Index bytes : {0, 1, 4097, (2 << 20) - 1, 2 << 20, (5 << 20) + 3}) {
    const Buffer buffer(bytes);
    REQUIRE(buffer.data());
    CHECK(address(buffer.data()) % cache_line == 0);
    CHECK(buffer.size() == bytes);
    std::memset(buffer.data(), 1, bytes);
  }
}

TEST_CASE("a workspace allocates only to grow") {
  Workspace workspace;
  const Index before = allocation_count();
  const Byte* first = workspace.reserve(1000);
  CHECK(workspace.reserve(10) == first);
  CHECK(workspace.reserve(1000) == first);
  CHECK(allocation_count() == before + 1);
#if defined(_WIN32)  // It has no huge pages.
  CHECK(address(workspace.reserve(300'000)) % 4096 == 0);
#else
  CHECK(address(workspace.reserve(300'000)) % (2 << 20) == 0);
#endif
  CHECK(workspace.size() == 2 << 20);
}

TEST_CASE("absurd sizes are refused and leave the workspace usable") {
  Workspace workspace;
  for (Index bytes : {largest_index, largest_index / 2, Index{1} << 60}) {
    CHECK(!Buffer(bytes).data());
    CHECK(!workspace.reserve(bytes));
    CHECK(workspace.reserve(64));
  }
}

TEST_CASE("a workspace serves one call at a time") {
  Workspace workspace;
  CHECK(workspace.try_acquire());
  CHECK(!workspace.try_acquire());
  workspace.release();
  CHECK(workspace.try_acquire());
}

}  // namespace
}  // namespace gemmkit::runtime
