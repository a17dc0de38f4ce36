#include "tuning/log.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "runtime/os.h"
#include "runtime/text.h"

namespace gemmkit::tuning {
namespace {

namespace os = runtime::os;

constexpr std::string_view log_signature = "gemmkit-log 2";
constexpr std::string_view first_log_signature = "gemmkit-log 1";
constexpr Index max_logged_shapes = 100'000;
// A write takes microseconds. After a shape's first calls, it waits for this much of its time.
constexpr Index calls_written_at_once = 1000;
constexpr runtime::Nanoseconds max_unwritten_time = runtime::millisecond;
constexpr size_t totals_width = 48;

// The locale has no say in integers.
std::string seconds_of(runtime::Nanoseconds time) {
  constexpr long long second = 1000 * runtime::millisecond;
  char text[40];
  std::snprintf(text, sizeof text, "%lld.%09lld", time / second, time % second);
  return text;
}

// Padded, so that it can be replaced in place as its totals grow.
std::string line_of(const std::string& shape, Index count, runtime::Nanoseconds time) {
  std::string totals = " count=" + std::to_string(count) + " seconds=" + seconds_of(time);
  totals.resize(max(totals.size(), totals_width), ' ');
  return shape + totals + '\n';
}

// What must come before the next line: the signature, or the end of an edited last line.
std::string preamble(const std::string& path) {
  const std::string header = std::string(log_signature) + '\n';
  std::error_code status;
  if (!std::filesystem::is_regular_file(os::to_path(path), status)) return header;
  std::ifstream file(os::to_path(path), std::ios::binary);
  if (!file.seekg(-1, std::ios::end)) return header;
  return file.get() == '\n' ? "" : "\n";
}

// In lower case. Empty for a pipe, which reading would use up.
std::string beginning_of(const std::string& path) {
  std::error_code status;
  if (!std::filesystem::is_regular_file(os::to_path(path), status)) return "";
  return runtime::lower_case(os::read_file(path, 4096).value_or(""));
}

// Overwrites `old` with as many bytes. False if the file does not have `old` at that offset.
bool replace_in_file(const std::string& path, Index offset, std::string old, std::string text) {
  std::fstream file(os::to_path(path), std::ios::in | std::ios::out | std::ios::binary);
  std::string found(text.size(), 0);
  return file.seekg(offset).read(found.data(), found.size()) && found == old &&
         file.seekp(offset) << text << std::flush;
}

}  // namespace

Log::Log(const std::string& path) {
  std::error_code status;
  // The program may change its folder.
  path_ = os::to_text(std::filesystem::absolute(os::to_path(path), status));
  const std::string beginning = beginning_of(path_);
  const bool is_current =
      runtime::trim(beginning).empty() || beginning.find(log_signature) != beginning.npos;
  if (!is_current && beginning.find(first_log_signature) == beginning.npos)
    throw std::invalid_argument(path + " exists and does not begin with '" +
                                std::string(log_signature) + "'.");
  // A signature holds for the lines after it, so an older log can go on in the present format.
  const std::string signature = is_current ? "" : std::string(log_signature) + '\n';
  Index offset;
  if (!os::append_to_file(path_.c_str(), preamble(path_) + signature, offset))
    throw std::invalid_argument(path + ": " + std::strerror(errno) + ".");
}

void Log::note(const Shape& shape, runtime::Nanoseconds time) noexcept try {
  Record* record = records_.find(shape);
  if (!record && records_.size() >= max_logged_shapes)
    return warn_once("this process has more than 100000 distinct shapes");
  if (!record) record = &records_.insert(shape);
  const runtime::Nanoseconds total = record->time += time;
  if (++record->count <= calls_written_at_once ||
      total - record->written_time >= max_unwritten_time || is_finished_)
    write(shape, *record);
} catch (const std::bad_alloc&) {
  warn_once("there is no memory");
}

void Log::finish() noexcept try {
  is_finished_ = true;
  runtime::Nanoseconds in_products = 0;
  records_.for_each([&](const Shape& shape, Record& record) {
    write(shape, record);
    in_products += record.time;
  });
  if (in_products == 0) return;
  const std::string line = "program_seconds=" + seconds_of(runtime::now() - start_) +
                           " product_seconds=" + seconds_of(in_products) + '\n';
  Index offset;
  os::append_to_file(path_.c_str(), preamble(path_) + line, offset);
} catch (const std::bad_alloc&) {  // The program's time then stays unknown.
}

// A thread that finds another writing leaves its call to that one, which looks again.
void Log::write(const Shape& shape, Record& record) {
  const int callers_errno = errno;
  for (int attempt = 0; attempt < 4; ++attempt) {
    if (record.count == record.written_count || record.is_writing.exchange(true)) break;
    try {
      write_line(shape, record, {record.count, record.time});
    } catch (const std::bad_alloc&) {
      warn_once("there is no memory");
    }
    record.is_writing = false;
  }
  errno = callers_errno;
}

// If the line is no longer there, because the file was emptied, moved or edited, a new one begins.
void Log::write_line(const Shape& shape, Record& record, CallTotals now) {
  const std::string words = spell(shape);
  const auto line = [&](CallTotals totals) {
    return line_of(words, totals.count - record.earlier.count, totals.time - record.earlier.time);
  };
  const CallTotals written{record.written_count.exchange(now.count),
                           record.written_time.exchange(now.time)};
  if (now.count == written.count) return;
  if (record.offset >= 0 && replace_in_file(path_, record.offset, line(written), line(now))) return;
  record.earlier = written;
  const std::string before = preamble(path_);
  if (!os::append_to_file(path_.c_str(), before + line(now), record.offset))
    return warn_once(std::strerror(errno));
  if (record.offset >= 0) record.offset += std::ssize(before);
}

void Log::warn_once(const char* cause) {
  if (!has_warned_.exchange(true))
    std::fprintf(stderr, "gemmkit: Some products are missing from %s: %s.\n", path_.c_str(), cause);
}

}  // namespace gemmkit::tuning
