// Operations beyond one plain product. The Python tests hold their strict results to the written
// definitions; the digests here hold every backend, on any host, to the same bits.
#include "composite/attention.h"
#include "composite/symmetric.h"
#include "composite/triangular.h"
#include "engine/prepack.h"
#include "plan/cost.h"
#include "suite.h"
#include "values.h"

namespace gemmkit::conformance {
namespace {

constexpr DType float_types[] = {DType::f32, DType::f64, DType::c64, DType::c128};

class Composites {
 public:
  Composites(const Backend& backend, const Platform& platform)
      : platform_(platform), machine_{&backend, {}} {}

  bool run() {
    const struct {
      void (Composites::*one_case)();
      int cases;
      uint64_t digest;
      const char* name;
    } checks[] = {{&Composites::quantize_activations, 60, 0x9d465f96a4ca7151, "int8 activations"},
                  {&Composites::attend, 30, 0x60a276f9be9f83b8, "attention"},
                  {&Composites::run_triangle, 32, 0x56ff3ac98c67ea60, "trsm and trmm"},
                  {&Composites::run_symmetric, 24, 0x3f432f6c0c9f7cdd, "symm and symv"},
                  {&Composites::compare_scheme, 36, 0, "fast math"}};
    bool passed = true;
    for (const auto& check : checks) {
      random_ = Random(check.cases);
      digest_ = 0;
      for (int i = 0; i < check.cases; ++i) (this->*check.one_case)();
      passed &= has_digest(platform_, check.name, digest_, check.digest);
    }
    return passed;
  }

 private:
  static void put(Byte* p, DType type, double value) {
    const auto write = [&](auto x) { __builtin_memcpy(p, &x, sizeof x); };
    if (is_byte(type)) return write(int8_t(value));
    if (is_integral(type))
      return size_of(type) == 4 ? write(int32_t(value)) : write(int64_t(value));
    format_of(type).bytes == 4 ? write(float(value)) : write(value);
  }

  // Whole numbers from -limit to limit, times `unit`, in rows or in columns.
  Matrix fill(Region region, DType type, Index rows, Index cols, Index limit, double unit) {
    const Index size = size_of(type), part = size / (1 + is_complex(type)),
                bytes = rows * cols * size;
    Byte* const data = platform_.regions[region] + region_bytes - bytes;
    for (Index at = 0; at < bytes; at += part)
      put(data + at, type, double(random_.between(-limit, limit)) * unit);
    return random_.one_in(2) ? Matrix{data, cols * size, size, type}
                             : Matrix{data, size, rows * size, type};
  }
  Matrix noise(Region region, DType type, Index rows, Index cols) {
    return fill(region, type, rows, cols, 1 << 22, 0x1p-22);
  }

  uint64_t digest_of(const Matrix& x, Index rows, Index cols, uint64_t digest) const {
    for (Index at = 0; at < rows * cols * size_of(x.type); at += 4)
      digest = Random(digest ^ read_bits(x.data + at, 4)).bits();
    return digest;
  }
  void absorb(Status status, const Matrix& x, Index rows, Index cols) {
    digest_ = digest_of(x, rows, cols, digest_ + static_cast<int>(status));
  }

  Settings settings() {
    Settings chosen{.threads = static_cast<int>(random_.between(1, 3)), .strict = true};
    chosen.knobs.parallel_threshold = 0;
    chosen.knobs.par_mnk_per_worker = 1;
    return chosen;
  }
  Executor& executor() { return platform_.threads ? *platform_.threads : lone_; }

  template <class Operation>
  Status compose(Status (*operation)(const Operation&, const CompositeHost&),
                 const Operation& problem) {
    const Settings chosen = settings();
    RegionScratch own(platform_.regions[for_codes]);
    const auto product = [&](const Problem& p) {
      return multiply(p, machine_, chosen, scratch_, executor());
    };
    return operation(problem, {machine_, chosen, executor(), own, product});
  }

  void quantize_activations() {
    const Index m = random_.of_any_size(20), n = random_.of_any_size(150),
                k = random_.of_any_size(300);
    Packed packed{.depth = k,
                  .width = n,
                  .bits = random_.one_in(2) ? 4 : 8,
                  .group = 8 * random_.of_any_size(20),
                  .has_unsigned_codes = random_.one_in(2),
                  .has_offsets = random_.one_in(2),
                  .quantizes_lhs = true};
    lay_out(packed, machine_);
    packed.data = platform_.regions[for_packed] + region_bytes - packed.bytes;
    const Index groups = ceil_div(k, packed.group);
    pack_quantized(
        packed,
        {fill(for_codes, DType::i8, k, n, 127, 1), noise(for_scale, DType::f32, groups, n),
         noise(for_bias, DType::f32, groups, n)},
        CancelPoller(lone_));
    const Problem p{.m = m,
                    .n = n,
                    .k = k,
                    .a = noise(for_a, DType::f32, m, k),
                    .b = {},
                    .c = noise(for_c, DType::f32, m, n),
                    .packed_b = &packed};
    absorb(multiply(p, machine_, settings(), scratch_, executor()), p.c, m, n);
  }

  void attend() {
    // Half of the cases have more than one chunk of keys.
    const Index m = random_.of_any_size(80);
    const Index n = random_.of_any_size(150) + 560 * random_.one_in(2);
    const Index depth = random_.of_any_size(20), width = random_.of_any_size(70);
    AttentionProblem p{
        m,
        n,
        depth,
        width,
        noise(for_a, DType::f32, m, depth),
        noise(for_b, DType::f32, n, depth),
        noise(for_bias, DType::f32, n, width),
        fill(for_residual, random_.one_in(2) ? DType::f32 : DType::boolean, m, n, 1, 1),
        noise(for_c, DType::f32, m, width),
        2,
        random_.one_in(2) ? n - m : n,
        nullptr,
        0};
    if (random_.one_in(3)) p.mask = {};
    absorb(compose(gemmkit::attend, p), p.out, m, width);
  }

  Triangle part() { return random_.one_in(2) ? Triangle::upper : Triangle::lower; }

  void run_triangle() {
    const DType type = random_.pick(float_types);
    const Index m = random_.one_in(4) ? random_.between(65, 140) : random_.of_any_size(40);
    const Index n = random_.of_any_size(m > 64 ? 6 : 70);
    const TriangularProblem p{random_.one_in(2),
                              m,
                              n,
                              fill(for_a, type, m, m, 1 << 22, 0x1p-26),
                              noise(for_c, type, m, n),
                              part(),
                              random_.one_in(2),
                              random_.one_in(2) && is_complex(type),
                              {0.75, is_complex(type) ? -0.3 : 0}};
    for (Index i = 0; i < m; ++i) put(p.t.at(i, i), type, 1.5 + double(i));
    absorb(compose(run_triangular, p), p.b, m, n);
  }

  void run_symmetric() {
    const DType type = random_.pick(float_types);
    const Index m = random_.one_in(6) ? random_.between(257, 290) : random_.of_any_size(50);
    const Index n = random_.between(1, 2);
    const SymmetricProblem p{m,
                             n,
                             noise(for_a, type, m, m),
                             noise(for_b, type, m, n),
                             noise(for_c, type, m, n),
                             part(),
                             is_complex(type) && (n == 1 || random_.one_in(2)),
                             {0.75},
                             {-0.3}};
    absorb(compose(n == 1 ? multiply_symmetric_by_vector : multiply_symmetric, p), p.c, m, n);
  }

  // On small whole numbers every scheme is exact. This profile takes one at any size.
  void compare_scheme() {
    constexpr DType types[] = {DType::f32,  DType::f64, DType::c64,
                               DType::c128, DType::i32, DType::i64};
    const DType type = random_.pick(types);
    const Index m = random_.between(25, 60), n = random_.between(25, 90),
                k = random_.between(25, 70);
    Problem p{.m = m,
              .n = n,
              .k = k,
              .a = fill(for_a, type, m, k, 3, 1),
              .b = fill(for_b, type, k, n, 3, 1),
              .c = {},
              .alpha = {2, is_complex(type) ? -1.0 : 0},
              .beta = {double(random_.between(0, 2))},
              .conj_a = random_.one_in(2) && is_complex(type),
              .conj_b = random_.one_in(2) && is_complex(type)};
    // The slower its multiply-adds, the sooner a CPU takes three products, and then Strassen's too.
    Cpu slow = generic_cpu;
    const bool takes_only_three = random_.one_in(3) && is_complex(type);
    slow.fma_per_cycle = (takes_only_three ? 4 : 1e-3) / vector_bytes_of(*machine_.backend);
    const Machine machines[] = {machine_, {machine_.backend, {}, slow}};
    Settings chosen = settings();
    chosen.strict = false;
    chosen.knobs.fast_math = 1;
    chosen.knobs.direct_bytes = chosen.knobs.rhs_pack_threshold = 0;
    chosen.knobs.small_mn_dim = 0;
    const Random before = random_;
    uint64_t digests[2];
    Plan plan;
    for (int i = 0; i < 2; ++i) {
      random_ = before;
      p.c = fill(for_c, type, m, n, 3, 1);
      p.c.row_stride = n * size_of(type);
      p.c.col_stride = size_of(type);
      make_plan(p, machines[i], chosen, plan);
      const Status status = execute(p, plan, machines[i], scratch_, executor());
      // A zero may have either sign.
      for (Index at = 0; at < m * n * size_of(type) && !is_integral(type);
           at += format_of(type).bytes)
        if (read_bits(p.c.data + at, format_of(type).bytes) << (65 - 8 * format_of(type).bytes) ==
            0)
          put(p.c.data + at, type, 0);
      digests[i] = digest_of(p.c, m, n, i * static_cast<int>(status));
    }
    has_run_scheme_ |= plan.arithmetic.has_scheme();
    digest_ = digest_ / 2 * 2 + 2 * (digests[0] != digests[1]) + !has_run_scheme_;
  }

  const Platform& platform_;
  const Machine machine_;
  RegionScratch scratch_{platform_.regions[for_scratch]};
  LoneWorker lone_;
  Random random_{0};
  uint64_t digest_ = 0;
  bool has_run_scheme_ = false;
};

}  // namespace

bool has_digest(const Platform& platform, const char* name, uint64_t found, uint64_t recorded) {
  if (found == recorded) return true;
  char text[] = ": wrong, with digest 0x................\n";
  for (int digit = 0; digit < 16; ++digit)
    text[23 + digit] = "0123456789abcdef"[found >> (60 - 4 * digit) & 15];
  platform.print(name);
  platform.print(text);
  return false;
}

bool run_composites(const Backend& backend, const Platform& platform) {
  return Composites(backend, platform).run();
}

}  // namespace gemmkit::conformance
