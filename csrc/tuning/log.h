// A log of shapes. Each process appends one line for each of its shapes and then keeps that line
// up to date in place. So processes need no lock, the file does not grow with the calls, and
// nothing waits for an orderly exit, which a worker of a pool seldom has.
#pragma once

#include "runtime/spin.h"
#include "tuning/shape_map.h"

namespace gemmkit::tuning {

class Log {
 public:
  // Throws std::invalid_argument if the file cannot be written, or holds something else.
  explicit Log(const std::string& path);

  const std::string& path() const { return path_; }  // Absolute.

  void note(const Shape& shape, runtime::Nanoseconds time) noexcept;

  // Brings every line up to date, and any later call's at once. It adds a line with the time since
  // the log was opened, and the part of that in products.
  void finish() noexcept;

  // The calls so far are the parent's to report.
  void restart_in_child() {
    records_.abandon();
    start_ = runtime::now();
  }

 private:
  struct CallTotals {
    Index count = 0;
    runtime::Nanoseconds time = 0;
  };
  struct Record {
    std::atomic<Index> count{0}, time{0};
    std::atomic<Index> written_count{0}, written_time{0};
    std::atomic<bool> is_writing{false};  // Guards what follows.
    CallTotals earlier;                   // On lines that are out of reach.
    Index offset = -1;
  };

  void write(const Shape& shape, Record& record);
  void write_line(const Shape& shape, Record& record, CallTotals now);
  void warn_once(const char* cause);

  std::string path_;
  runtime::Nanoseconds start_ = runtime::now();
  ShapeMap<Record> records_{4096};
  std::atomic<bool> is_finished_{false}, has_warned_{false};
};

}  // namespace gemmkit::tuning
