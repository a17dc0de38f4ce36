#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "call/call.h"
#include "predict/rank.h"
#include "runtime/machine.h"
#include "tuning/online.h"
#include "tuning/table.h"

namespace gemmkit::tuning {
namespace {

using runtime::microsecond;
using runtime::millisecond;
using runtime::Nanoseconds;

struct Product {
  explicit Product(Index m, Index n = 48, Index k = 40) : a(m * k, 1), b(k * n, 1), c(m * n) {
    const auto matrix = [](std::vector<float>& values, Index cols) {
      return Matrix{reinterpret_cast<Byte*>(values.data()), 4 * cols, 4};
    };
    problem = {.m = m, .n = n, .k = k, .a = matrix(a, k), .b = matrix(b, n), .c = matrix(c, n)};
    shape = *shape_of(problem, runtime::machine(), 1, false);
    make_plan(problem, runtime::machine(), {}, usual);
  }

  std::vector<float> a, b, c;
  Problem problem;
  Shape shape;
  Plan usual;
};

std::string text_of(const Plan& plan) {
  std::ostringstream text;
  describe(plan, [&](const char*, auto value) { text << value << ' '; });
  return text.str();
}

Nanoseconds pretended_time = 0;
Nanoseconds pretended_clock() { return pretended_time; }

// Holds a trial in which the default Plan takes one time and every other Plan another.
Plan plan_after_trial(Online& online, const Product& x, Nanoseconds usual, Nanoseconds other) {
  online.try_plans(x.shape, x.problem, {}, [&](const Problem& problem, const Plan& plan) {
    CHECK(problem.c.data != x.problem.c.data);
    CHECK(predict::same_bits(plan, x.usual));
    pretended_time += text_of(plan) == text_of(x.usual) ? usual : other;
    return true;
  });
  Plan plan = x.usual;
  online.improve(x.shape, x.problem, {}, plan);
  return plan;
}

TEST_CASE("online tuning keeps a plan only if it is clearly faster") {
  for (const auto& [other, wins] : {std::pair{50, true}, {95, true}, {98, false}, {150, false}}) {
    Online online(pretended_clock);
    const Product x(32);
    CHECK(online.next_trial(x.shape) == Trial::now);
    const Plan plan = plan_after_trial(online, x, 100 * microsecond, other * microsecond);
    CHECK((text_of(plan) != text_of(x.usual)) == wins);
    CHECK(online.next_trial(x.shape) == Trial::never);
  }
}

TEST_CASE("a trial keeps to its time, however slow the rivals are") {
  for (const Nanoseconds usual : {1, 5, 9, 30})
    for (const Nanoseconds other : {usual, 3 * usual}) {
      Online online(pretended_clock);
      plan_after_trial(online, Product(32), usual * millisecond, other * millisecond);
      CHECK(online.totals().time <= (100 + other) * millisecond);
    }
}

TEST_CASE("trials wait until they have earned more time") {
  Online online(pretended_clock);
  Index rows = 32;
  for (; online.next_trial(Product(rows).shape) == Trial::now; ++rows)
    plan_after_trial(online, Product(rows), 5 * millisecond, 4 * millisecond);
  CHECK(online.next_trial(Product(rows).shape) == Trial::later);
  CHECK(online.totals().time >= 1000 * millisecond);
  CHECK(online.totals().time <= 1130 * millisecond);
  pretended_time += 10'000 * millisecond;
  CHECK(online.next_trial(Product(rows).shape) == Trial::now);
}

TEST_CASE("a pause of the process during a trial does not end online tuning") {
  Online online(pretended_clock);
  plan_after_trial(online, Product(32), 60'000 * millisecond, millisecond);
  CHECK(online.next_trial(Product(33).shape) == Trial::now);
}

TEST_CASE("threads share a table and a log while the table is replaced") {
  const auto folder =
      std::filesystem::temp_directory_path() / ("gemmkit-tuning-" + std::to_string(runtime::now()));
  std::filesystem::create_directory(folder);
  const std::string table = folder / "table", log = folder / "log";
  std::ofstream(table) << "gemmkit-table 1\ncpu " << runtime::cpu_name() << "\nisa "
                       << runtime::machine().backend->name
                       << "\nm=3 n=5 k=7 transposed=1\nm=4 n=5 k=7 route=blocked\nend\n";
  constexpr int thread_count = 4, calls = 200;
  std::atomic<int> wrong = 0;
  use_log(log);
  std::vector<std::thread> threads;
  for (int thread = 0; thread < thread_count; ++thread)
    threads.emplace_back([&] {
      for (int call = 0; call < calls; ++call) {
        Product x(1 + call % 8, 5, 7);
        wrong += runtime::Call().multiply(x.problem) != Status::ok || x.c.back() != 7;
      }
    });
  for (int turn = 0; turn < 20; ++turn) use_table(turn % 4 == 3 ? "" : table);
  for (std::thread& thread : threads) thread.join();
  use_log("");

  int counted = 0;
  std::ifstream file(log);
  for (std::string word; file >> word;)
    if (word.starts_with("count=")) counted += std::stoi(word.substr(6));
  CHECK(wrong == 0);
  CHECK(counted == thread_count * calls);
  std::filesystem::remove_all(folder);
}

TEST_CASE("without Python a table is UTF-8, and any other encoding is named as the cause") {
  using namespace std::string_literals;
  const auto with_comment = [](const std::string& comment) {
    return "\xef\xbb\xbfgemmkit-table 1\r\ncpu x\r\nisa y\r\nm=3 n=5 k=7 # " + comment + "\r\nend";
  };
  const auto refusal_at = [](const std::string& line) {
    return "t, line " + line + ": this is not UTF-8 text. Save the file as UTF-8.";
  };
  CHECK(parse_table("t", with_comment("\xc3\xa9 \xe2\x82\xac \xf0\x9f\x99\x82")).size() == 1);
  for (const char* code_page : {"caf\xe9", "\xe9t\xe9s", "1\xa0m"})
    CHECK_THROWS_WITH(parse_table("t", with_comment(code_page)), refusal_at("4").c_str());
  for (const std::string& utf16 : {"\xff\xfeg\0e\0"s, "\0g\0e"s})
    CHECK_THROWS_WITH(parse_table("t", utf16), refusal_at("1").c_str());
}

}  // namespace
}  // namespace gemmkit::tuning
