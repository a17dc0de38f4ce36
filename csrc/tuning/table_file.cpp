#include "tuning/table.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "core/knobs.h"
#include "runtime/os.h"
#include "tuning/words.h"

namespace gemmkit::tuning {
namespace {

namespace os = runtime::os;
using runtime::lower_case;
using std::invalid_argument;

constexpr std::string_view table_signature = "gemmkit-table";
constexpr Index max_title_lines = 100;
constexpr Field<TableLine> search_fields[] = {
    {"before_ns", &TableLine::before_ns, 0, largest_index},
    {"after_ns", &TableLine::after_ns, 0, largest_index},
    {"top", &TableLine::top, 0, INT32_MAX}};

// Whether each character is a lead byte and as many continuation bytes as that announces. Zeros are
// no text: they are what UTF-16 has between ASCII letters.
bool is_utf8_text(std::string_view text) {
  int awaited = 0;
  for (const Byte byte : text) {
    const int ones = std::countl_one(byte);
    const bool is_continuation = ones == 1;
    if (byte == 0 || ones > 4 || is_continuation != (awaited > 0)) return false;
    awaited = is_continuation ? awaited - 1 : max(ones - 1, 0);
  }
  return awaited == 0;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at; (at = text.find(from)) != text.npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

// Undoes what editors and spreadsheets add.
std::string plain_text(std::string text) {
  for (const char* invisible : {"\xef\xbb\xbf", "\xe2\x80\x8b", "\x1a"})
    text = replaced(text, invisible, "");
  text = replaced(replaced(text, "\xc2\xa0", " "), "\r\n", "\n");
  for (char& c : text) {
    if (c == '\r') c = '\n';
    if (std::string_view("\t,;|\"'").find(c) != text.npos) c = ' ';
  }
  return text;
}

std::string percent_decoded(std::string_view value) {
  std::string text;
  for (size_t at = 0; at < value.size(); ++at) {
    Byte code = value[at];
    if (code == '%') {
      const char *digits = value.data() + at + 1, *end = value.data() + min(at + 3, value.size());
      if (std::from_chars(digits, end, code, 16).ptr - digits != 2) code = 0;
      at += 2;
    }
    if (!code) refuse_value("library", "a path, with two hexadecimal digits after each %", value);
    text += char(code);
  }
  return text;
}

class Parser {
 public:
  explicit Parser(const std::string& path) : path_(path) {}

  std::vector<TableLine> parse(std::string_view text) try {
    for (size_t start = 0, end; start < text.size(); start = end + 1) {
      end = min(text.find('\n', start), text.size());
      ++section_.line;
      const std::string_view line = text.substr(start, end - start);
      if (!is_utf8_text(line))
        throw invalid_argument("this is not UTF-8 text. Save the file as UTF-8");
      const std::string words = runtime::with_single_spaces(line.substr(0, line.find('#')));
      if (!words.empty()) read_line(replaced(replaced(words, " =", "="), "= ", "="));
    }
    if (state_ == State::before) refuse_signature();
    if (state_ == State::inside)
      throw invalid_argument("the table is cut short: its last line must be 'end'");
    return std::move(entries_);
  } catch (const invalid_argument& error) {
    throw invalid_argument(path_ + ", line " + std::to_string(section_.line) + ": " + error.what() +
                           ".");
  }

 private:
  enum class State { before, inside, after };

  [[noreturn]] void refuse_signature() {
    section_.line = 1;
    throw invalid_argument("this is not a tuning table, which begins with '" +
                           std::string(table_signature) + " " + std::to_string(table_version) +
                           "'");
  }

  void read_line(std::string_view line) {
    const std::string keyword = lower_case(line.substr(0, line.find(' ')));
    const std::string_view rest = line.substr(min(keyword.size() + 1, line.size()));
    if (keyword == table_signature) return begin(rest);
    if (state_ == State::before) {
      if (keyword == "gemmkit-log")
        throw invalid_argument("this is a log of shapes. gemmkit-shapes tune makes a table of it");
      if (section_.line > max_title_lines) refuse_signature();
    } else if (state_ == State::after) {
      throw invalid_argument("expected nothing after 'end', not " + in_quotes(line));
    } else if (keyword == "cpu") {
      section_.cpu = runtime::printable(rest, 200);
      section_.isa.clear();
    } else if (keyword == "isa") {
      section_.isa = lower_case(runtime::printable(rest));
    } else if (keyword == "end" && rest.empty()) {
      state_ = State::after;
    } else {
      read_entry(line);
    }
  }

  // Tables may follow one another, as `cat` leaves them.
  void begin(std::string_view version) {
    if (state_ == State::inside) throw invalid_argument("the table before this one has no 'end'");
    if (version != "1" && version != std::to_string(table_version))
      throw invalid_argument("this gemmkit reads tables of format 1 or " +
                             std::to_string(table_version) + ", not " + in_quotes(version));
    state_ = State::inside;
    section_.cpu.clear();
    section_.isa.clear();
  }

  void read_entry(std::string_view line) {
    TableLine entry = section_;
    std::vector<std::string> names;
    for_each_pair(token_of(line), [&](Token spelling, Token value) {
      const std::string name = lower_case(view_of(spelling));
      if (value.is_empty())
        throw invalid_argument("expected name=value, not " +
                               in_quotes({spelling.begin, value.end}));
      if (std::ranges::count(names, name)) throw invalid_argument(name + " is given twice");
      read_pair(entry, names.emplace_back(name), view_of(value));
      return true;
    });
    if (entry.cpu.empty() || entry.isa.empty())
      throw invalid_argument("a 'cpu' line and an 'isa' line must come before an entry");
    if (!entry.shape.m || !entry.shape.n || !entry.shape.k)
      throw invalid_argument("an entry needs m, n and k");
    if (entry.library.empty() != entry.kernel.empty())
      throw invalid_argument("library and kernel go together");
    entries_.push_back(std::move(entry));
  }

  void read_pair(TableLine& entry, const std::string& name, std::string_view spelling) const {
    const std::string value = lower_case(spelling);
    if (name == "library") {
      std::error_code ignored;
      const auto folder = std::filesystem::weakly_canonical(
                              std::filesystem::absolute(os::to_path(path_), ignored), ignored)
                              .parent_path();
      entry.library =
          os::to_text((folder / os::to_path(percent_decoded(spelling))).lexically_normal());
    } else if (name == "kernel") {
      entry.kernel = runtime::printable(spelling, 200);
    } else if (name == "top" && value == "all") {
      entry.top = largest_index;
    } else if (!read_field(entry.shape, name, value) &&
               !read_field(entry, search_fields, name, value)) {
      read_choice(entry, name, value);
    }
  }

  // A choice that another gemmkit had costs only its own entry.
  static void read_choice(TableLine& entry, const std::string& name, const std::string& value) try {
    if (!read_field(entry.choices, override_fields, name, value))
      entry.unknown = in_quotes(name) + " is no field of an entry";
  } catch (const invalid_argument& error) {
    entry.unknown = error.what();
  }

  const std::string& path_;
  State state_ = State::before;
  TableLine section_;  // What the next entry inherits: its line, CPU and ISA.
  std::vector<TableLine> entries_;
};

}  // namespace

std::vector<TableLine> parse_table(const std::string& path, const std::string& bytes) {
  if (std::ssize(bytes) > max_table_bytes)
    throw invalid_argument(path + ": the file is larger than the limit of " +
                           std::to_string(max_table_bytes >> 20) + " MiB.");
  return Parser(path).parse(plain_text(table_to_utf8 ? table_to_utf8(bytes) : bytes));
}

std::vector<TableLine> read_table_file(const std::string& path) {
  const auto bytes = os::read_file(path, max_table_bytes + 1);
  if (!bytes) throw invalid_argument(path + ": " + std::strerror(errno) + ".");
  return parse_table(path, *bytes);
}

std::string spell(const PlanOverrides& choices) {
  char text[override_count * 40];  // A name, and up to 20 characters of its value.
  describe(choices, WordWriter(text, sizeof text));
  return text;
}

}  // namespace gemmkit::tuning
