#include <doctest/doctest.h>

#include <span>
#include <string>

#include "core/words.h"
#include "plan_corpus.h"
#include "predict/hardware.h"
#include "predict/rank.h"

namespace gemmkit::predict {
namespace {

void check_alike(const TileSet& outline, const TileSet& real) {
  CHECK(outline.bits == real.bits);
  CHECK(outline.vectors == real.vectors);
  CHECK(outline.max_vectors == real.max_vectors);
  CHECK(outline.dot_rows == real.dot_rows);
  CHECK(outline.stream_rows == real.stream_rows);
  for (int vectors = 1; vectors <= real.max_vectors; ++vectors)
    CHECK(outline.rows[vectors] == real.rows[vectors]);
}

void check_alike(const FamilyKernels& outline, const FamilyKernels& real) {
  CHECK(outline.accumulator == real.accumulator);
  CHECK(outline.lhs == real.lhs);
  CHECK(outline.rhs == real.rhs);
  CHECK(outline.lanes == real.lanes);
  CHECK(outline.parts == real.parts);
  CHECK(outline.group == real.group);
  CHECK(outline.cycles == real.cycles);
  CHECK(outline.is_exact == real.is_exact);
  CHECK(outline.rhs_in_place == real.rhs_in_place);
  CHECK(outline.takes_zero_points == (real.zero_point_row_sums && real.zero_point_col_sums));
  for (int size = 0; size <= largest_fixed_size; ++size)
    CHECK(!outline.has_fixed_size(size, size) == !real.fixed[size][0]);
  check_alike(outline.tiles, real.tiles);
  check_alike(outline.transposing, real.transposing);
}

TEST_CASE("the outline of each backend of this build has the real one's tiles") {
  for (const Backend& backend : std::span(backends, backend_count).subspan(1)) {
    const std::string name = backend.name;
    CAPTURE(name);
    const Backend* found = find_named(outlines, outline_count, Token(backend.name));
    REQUIRE(found);
    const KernelTable &outline = *found->kernels, &real = *backend.kernels;
    for (int family = 0; family < family_count; ++family) {
      CAPTURE(family);
      REQUIRE(!outline.families[family] == !real.families[family]);
      if (real.families[family]) check_alike(*outline.families[family], *real.families[family]);
    }
    for (const int which : {0, 1}) {
      check_alike(*outline.half[which], *real.half[which]);
      check_alike(*outline.half_transposing[which], *real.half_transposing[which]);
      check_alike(*outline.quantized[which], *real.quantized[which]);
    }
  }
}

TEST_CASE("a known machine and its description give the same plans and times") {
  for (const KnownMachine& known : std::span(known_machines, known_machine_count)) {
    CAPTURE(std::string(known.name));
    const Machine machine = machine_of(known);
    const Machine described =
        described_machine(known.isa, machine.caches, as_described(machine), known.cores);
    REQUIRE(is_plausible(described));
    for (uint64_t seed = 0; seed < 300; ++seed) {
      const CorpusCase one(seed, machine);
      Plan first, second;
      const Status status = make_plan(one.problem, machine, one.settings, first, &one.overrides);
      REQUIRE(status == make_plan(one.problem, described, one.settings, second, &one.overrides));
      if (status == Status::ok) CHECK(first.seconds == second.seconds);
    }
  }
  CHECK(described_machine("sse", {}, generic_cpu, {}).backend == nullptr);
}

TEST_CASE("a number is plain digits that fit") {
  CHECK(Token("007").number() == 7);
  CHECK(Token("9223372036854775807").number() == largest_index);
  for (const char* bad :
       {"", "-1", "+1", "1 ", "1e3", "9223372036854775808", "18446744073709551617"})
    CHECK(Token(bad).number() == -1);
}

TEST_CASE("a zero byte does not end a token") {
  const char text[] = "dot\0\0";
  CHECK(Token(text, text + 3).position_in(form_names, 2) == 1);
  CHECK(Token(text, text + 4).position_in(form_names, 2) == -1);
}

TEST_CASE("choices are written in whole words, however little room there is") {
  PlanOverrides forced;
  forced.form = Index(Form::dot);
  forced.kc = 0;
  forced.workers = 12;
  const auto written = [&](Index room) {
    std::string text(room, '?');
    describe(forced, WordWriter(text.data(), room));
    return std::string(text.c_str());
  };
  CHECK(written(100) == "form=dot kc=0 workers=12");
  CHECK(written(24) == "form=dot kc=0");
  CHECK(written(1).empty());

  Space space;
  REQUIRE(read_space(written(100).c_str(), space));
  for (const OverrideField& field : override_fields)
    CHECK(space.fixed.*field.value == forced.*field.value);
}

}  // namespace
}  // namespace gemmkit::predict
