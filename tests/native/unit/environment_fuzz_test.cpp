// Damaged environments. Under the sanitizers this also finds reads past the end of a text.
#include <doctest/doctest.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <random>

#include "runtime/environment.h"
#include "runtime/text.h"

namespace gemmkit::runtime {
namespace {

class Damage {
 public:
  size_t below(size_t end) { return random_() % end; }

  std::string value() {
    static const char* const parts[] = {
        "0",  "1", "7",  "64",   "1024", "65536", "4294967296", "9223372036854775807",
        "-",  "+", " ",  "\t",   "\n",   ",",     ".",          "9223372036854775808",
        "0x", "=", "on", "True", "e3",   "%s%n",  "\xff",       "\xd9\xa3"};
    std::string text;
    for (size_t count = below(2) ? 1 : below(5); count > 0; --count)
      text += parts[below(std::size(parts))];
    return below(50) ? text : std::string(5000, '9');
  }

  std::string misspelt(std::string text) {
    const size_t at = below(text.size());
    return below(4) ? text.replace(at, below(3), below(3), char(1 + below(255))) : text.erase(at);
  }

 private:
  std::mt19937_64 random_{1};
};

// A second opinion, from the C library.
Index expected_value(int setting, std::string_view text) {
  const std::string word(trim(text));
  if (setting == strict_setting)
    return word == "1" || word == "on" || word == "True" ? 1 : word == "0" ? 0 : unset;
  char* end;
  errno = 0;
  const long long value = std::strtoll(word.c_str(), &end, 10);
  const bool is_plain = !word.empty() && word[0] != '+' && !*end && errno == 0;
  return is_plain && range_of(setting).holds(value) ? value : unset;
}

std::string variable_of(int setting) { return "GEMMKIT_" + upper_case(range_of(setting).name); }

TEST_CASE("any value of a variable is taken as written, or warned about") {
  Damage damage;
  int taken = 0;
  for (int run = 0; run < 3000; ++run) {
    const int setting = static_cast<int>(damage.below(setting_count));
    const std::string value = damage.value(), entry = variable_of(setting) + "=" + value;
    const Environment environment = parse_environment({entry}, 2);
    const Index expected = expected_value(setting, value);
    CAPTURE(entry);
    REQUIRE(environment.values[setting] == expected);
    REQUIRE(environment.warnings.size() == (expected == unset && !trim(value).empty()));
    taken += expected != unset;
  }
  CHECK(taken > 300);
}

TEST_CASE("any environment gives settings within range, and warnings of one short line") {
  Damage damage;
  for (int run = 0; run < 500; ++run) {
    std::vector<std::string> texts(damage.below(4));
    for (std::string& text : texts) {
      const int setting = static_cast<int>(damage.below(setting_count));
      text = (damage.below(4) ? variable_of(setting) : "OMP_NUM_THREADS") + "=" + damage.value();
      if (damage.below(2)) text = damage.misspelt(text);
    }
    const Environment environment = parse_environment(texts, damage.below(2000));
    for (int setting = 0; setting < setting_count; ++setting) {
      const Index value = environment.values[setting];
      REQUIRE(range_of(setting).holds(value == unset ? environment.defaults[setting] : value));
    }
    REQUIRE(environment.warnings.size() <= texts.size());
    for (const std::string& warning : environment.warnings) {
      REQUIRE(warning.size() < 250);
      REQUIRE(std::ranges::all_of(warning, [](char c) { return c >= ' ' && c <= '~'; }));
    }
  }
}

}  // namespace
}  // namespace gemmkit::runtime
