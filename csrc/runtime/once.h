// Process-wide state that is made on first use.
#pragma once

#include <atomic>
#include <mutex>

namespace gemmkit::runtime {

// Unlike a function's static, it is never destroyed, since a daemon thread may be inside a call at
// exit, and a child forked while another thread is making it does not hang (glibc starts again).
template <class T>
class Once {
 public:
  const T& get(T (*make)()) {
    if (const T* value = value_.load(std::memory_order_acquire)) [[likely]]
      return *value;
    return get_first(make);
  }

 private:
  [[gnu::noinline]] const T& get_first(T (*make)()) {
    std::call_once(flag_, [&] { value_.store(new T(make()), std::memory_order_release); });
    return *value_.load(std::memory_order_acquire);
  }

  std::once_flag flag_;
  std::atomic<const T*> value_{nullptr};
};

}  // namespace gemmkit::runtime
