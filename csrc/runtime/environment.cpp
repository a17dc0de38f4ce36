#include "runtime/environment.h"

#include <algorithm>
#include <numeric>

#include "runtime/text.h"

namespace gemmkit::runtime {
namespace {

constexpr std::string_view prefix = "GEMMKIT_";
constexpr std::string_view blas_thread_variables[] = {
    "OPENBLAS_NUM_THREADS", "OPENBLAS_DEFAULT_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",     "VECLIB_MAXIMUM_THREADS"};
#if defined(_WIN32)
constexpr std::string_view home_variable = "USERPROFILE", home_prefix = "~\\";
#else
constexpr std::string_view home_variable = "HOME", home_prefix = "~/";
#endif

std::optional<Index> parse_flag(std::string_view text) {
  const std::string word = upper_case(trim(text));
  if (word == "1" || word == "TRUE" || word == "YES" || word == "ON") return 1;
  if (word == "0" || word == "FALSE" || word == "NO" || word == "OFF") return 0;
  return std::nullopt;
}

std::string expectation(int setting) {
  const Knob range = range_of(setting);
  if (setting == strict_setting) return "0 or 1";
  return "an integer from " + std::to_string(range.lowest) + " to " + std::to_string(range.highest);
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

std::string unknown_name_warning(std::string_view name, const std::vector<std::string>& known) {
  std::string hint;
  size_t nearest = min<size_t>(5, (name.size() - prefix.size()) * 2 / 3 + 1);
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(upper_case(name), candidate);
    if (distance >= nearest) continue;
    nearest = distance;
    hint = " Did you mean " + candidate + "?";
  }
  return "Ignoring " + printable(name) + ": there is no such variable." + hint;
}

void warn_of_value(Environment& environment, std::string_view name, std::string_view text,
                   const std::string& expected, Index used) {
  environment.warnings.push_back("Ignoring " + std::string(name) + "='" + printable(text) +
                                 "': expected " + expected + ". Using " + std::to_string(used) +
                                 ".");
}

// Returns `unset`, with a warning, unless `value` suits the setting.
Index accept(Environment& environment, int setting, std::string_view name, std::string_view text,
             std::optional<Index> value) {
  if (value && range_of(setting).holds(*value)) return *value;
  warn_of_value(environment, name, text, expectation(setting), environment.defaults[setting]);
  return unset;
}

struct EnvironmentEntry {
  std::string_view name, text;
};

std::vector<EnvironmentEntry> variables_with_values(const std::vector<std::string>& entries) {
  std::vector<EnvironmentEntry> variables;
  for (const std::string_view entry : entries) {
    const size_t equals = entry.find('=');
    if (equals != entry.npos && !trim(entry.substr(equals + 1)).empty())
      variables.push_back({entry.substr(0, equals), entry.substr(equals + 1)});
  }
  return variables;
}

// `run --strict` holds other libraries to one thread through their variables, and keeps the user's
// values under other names (python/gemmkit/_dropin/pins.py). gemmkit goes by the user's.
std::vector<EnvironmentEntry> without_pins(const std::vector<EnvironmentEntry>& variables) {
  constexpr std::string_view pinned_count = "01", user_prefix = "_GEMMKIT_USER_";
  const auto find = [&](std::string_view name) {
    return std::ranges::find(variables, name, &EnvironmentEntry::name);
  };
  if (find("_GEMMKIT_PINS") == variables.end()) return variables;

  std::vector<EnvironmentEntry> unpinned;
  for (const auto& [name, text] : variables) {
    if (text != pinned_count || name.starts_with(prefix)) {
      unpinned.push_back({name, text});
    } else if (const auto own = find(std::string(user_prefix).append(name));
               own != variables.end()) {
      unpinned.push_back({name, own->text});
    }
  }
  return unpinned;
}

// Only a shell expands a tilde, and a service's variables seldom pass through one.
std::string with_home(std::string_view path, const std::vector<EnvironmentEntry>& variables) {
  for (const auto& [name, text] : variables)
    if (name == home_variable && (path.starts_with("~/") || path.starts_with(home_prefix)))
      return std::string(text).append(path.substr(1));
  return std::string(path);
}

// The lowest, since there is no telling which BLAS the program had. A value that is not a positive
// integer is that library's business, and gets no warning.
Index blas_thread_limit(const std::vector<EnvironmentEntry>& variables) {
  Index limit = unset;
  for (const auto& [name, text] : variables) {
    const Index threads = parse_integer(split(text, ',')[0]).value_or(0);
    if (threads > 0 && std::ranges::count(blas_thread_variables, name))
      limit = limit == unset ? threads : min(limit, threads);
  }
  return limit;
}

}  // namespace

Environment parse_environment(const std::vector<std::string>& entries, Index cores) {
  Environment environment;
  environment.values.fill(unset);
  for (int setting = 0; setting < setting_count; ++setting)
    environment.defaults[setting] = range_of(setting).initial;
  environment.defaults[threads_setting] = clamp<Index>(cores, 1, max_threads);

  const std::vector<EnvironmentEntry> variables = without_pins(variables_with_values(entries));
  for (const auto& [name, text] : variables) {
    if (name != "OMP_NUM_THREADS") continue;
    const auto outermost = parse_integer(split(text, ',')[0]);  // One count per level of nesting.
    const Index threads = accept(environment, threads_setting, name, text, outermost);
    if (threads != unset)
      environment.values[threads_setting] = environment.defaults[threads_setting] = threads;
  }

  environment.blas_thread_limit = blas_thread_limit(variables);

  std::vector<std::string> known;
  for (int setting = 0; setting < setting_count; ++setting)
    known.push_back(std::string(prefix) + upper_case(range_of(setting).name));
  for (const char* name : other_variables) known.push_back(name);

  for (const auto& [name, text] : variables) {
    if (upper_case(name.substr(0, prefix.size())) != prefix) continue;
    const auto found = std::find(known.begin(), known.end(), name);
    const int setting = static_cast<int>(found - known.begin());
    if (found == known.end()) {
      environment.warnings.push_back(unknown_name_warning(name, known));
    } else if (setting < setting_count) {
      const auto parsed = setting == strict_setting ? parse_flag(text) : parse_integer(text);
      const Index value = accept(environment, setting, name, text, parsed);
      if (value == unset) continue;
      environment.values[setting] = value;
      if (setting == threads_setting) environment.blas_thread_limit = unset;
    } else if (name == table_variable || name == log_variable) {
      (name == table_variable ? environment.table_path : environment.log_path) =
          with_home(trim(text), variables);
    } else if (name == online_variable) {
      environment.tunes_online = parse_flag(text) == 1;
      if (!parse_flag(text)) warn_of_value(environment, name, text, "0 or 1", 0);
    }
  }
  return environment;
}

}  // namespace gemmkit::runtime
