// The operations of linalg/. The Python tests bound their errors; the digests here hold every
// backend, on any host, to the same bits in strict mode.
#include "linalg/linalg.h"
#include "suite.h"
#include "values.h"

namespace gemmkit::conformance {
namespace {

using Op = LinalgOperation;

class Factorisations {
 public:
  Factorisations(const Backend& backend, const Platform& platform)
      : platform_(platform), machine_{&backend, {}} {}

  bool run() {
    const struct {
      Op operation;
      Index side;  // The largest of a stack in lanes, or about that of a matrix by recursion.
      uint64_t digest;
      const char* name;
    } checks[] = {{Op::solve, 32, 0x1ea377568d04d3bc, "solve in lanes"},
                  {Op::invert, 32, 0x9b8f9f4d7c9d8fa4, "inv in lanes"},
                  {Op::det, 32, 0x12fe2618a3547215, "det in lanes"},
                  {Op::slogdet, 32, 0x51428e0f11e266de, "slogdet in lanes"},
                  {Op::cholesky, 32, 0x0d93fab7726646df, "cholesky in lanes"},
                  {Op::qr, 32, 0x5576cb9b1fc56a3b, "qr in lanes"},
                  {Op::reflectors, 32, 0x875c044aff53c473, "raw qr in lanes"},
                  {Op::eigh, 20, 0xd43a0eef8ce28b33, "eigh"},
                  {Op::svd, 20, 0x4b4822d766fc5dbf, "svd"},
                  {Op::solve, 70, 0x17d295288b544350, "solve by recursion"},
                  {Op::invert, 100, 0x9202f1d7bceeee0f, "inv by recursion"},
                  {Op::slogdet, 50, 0x64fb4b5e49b09214, "slogdet by recursion"},
                  {Op::cholesky, 130, 0x52e38e153a1daf48, "cholesky by recursion"},
                  {Op::qr, 45, 0x3d616bd7602b786b, "qr by recursion"},
                  {Op::reflectors, 256, 0xcbbe66663efb5dd3, "raw qr in wide blocks"}};
    bool passed = true;
    for (const auto& check : checks) {
      random_ = Random(check.side + static_cast<int>(check.operation));
      digest_ = 0;
      const bool is_small = check.side <= 32;
      for (int i = 0; i < (is_small ? 12 : check.side < 256 ? 2 : 1); ++i) {
        constexpr DType types[] = {DType::f64, DType::c128, DType::f32, DType::c64};
        const LinalgShape shape = shape_of(check.operation, check.side);
        factor(shape, types[i % 4], is_small ? random_.between(1, 11) : 1);
      }
      passed &= has_digest(platform_, check.name, digest_, check.digest);
    }
    return passed;
  }

 private:
  LinalgShape shape_of(Op operation, Index side) {
    const auto draw = [&] {
      return side <= 32 ? random_.of_any_size(side) : side + random_.between(0, 7);
    };
    const Index m = draw();
    const bool is_square =
        operation != Op::qr && operation != Op::reflectors && operation != Op::svd;
    const Index n = is_square ? m : draw();
    switch (operation) {
      case Op::solve:
        return {operation, m, n, random_.of_any_size(9)};
      case Op::invert:
      case Op::eigh:
        return {operation, m, n, n};
      case Op::qr:
        return {operation, m, n, random_.one_in(2) ? m : min(m, n)};
      case Op::svd:
        return {operation, m, n, random_.one_in(2) ? max(m, n) : min(m, n)};
      default:
        return {operation, m, n, 0};
    }
  }

  void factor(const LinalgShape& shape, DType type, Index count) {
    const Index m = shape.m, n = shape.n, k = min(m, n), width = shape.width;
    const DType real = format_of(type).bytes == 4 ? DType::f32 : DType::f64;
    axis_ = {count, {}};
    problem_ = {.shape = shape, .operands = {}, .axes = &axis_, .rank = 1};
    for (Index& bytes : bytes_) bytes = 0;
    using namespace operand;
    place(a, type, m, n);
    switch (shape.operation) {
      case Op::solve:
        place(b, type, n, width);
        [[fallthrough]];
      case Op::invert:
        place(x, type, n, width);
        break;
      case Op::slogdet:
        place(y, real, 1, 1);
        [[fallthrough]];
      case Op::det:
        place(x, type, 1, 1);
        break;
      case Op::cholesky:
        place(x, type, n, n);
        break;
      case Op::qr:
        place(x, type, m, width);
        place(y, type, max(k, width), n);
        break;
      case Op::reflectors:
        place(x, type, m, n);
        place(y, type, k, 1);
        break;
      case Op::eigh:
        place(x, real, n, 1);
        place(y, type, n, n);
        break;
      default:
        place(x, type, m, min(m, width));
        place(y, real, k, 1);
        place(z, type, min(n, width), n);
    }
    fill_inputs();
    const LinalgOutcome outcome = compute();
    digest_ += static_cast<int>(outcome.status) + 16 * outcome.has_failed;
    for (int result = x; result < operand::count; ++result)
      for (Index at = 0; at < bytes_[result]; at += 4)
        digest_ = Random(digest_ ^ read_bits(problem_.operands[result].data + at, 4)).bits();
  }

  // In rows or in columns, at the end of a region of its own.
  void place(int which, DType type, Index rows, Index cols) {
    constexpr Region regions[] = {for_a, for_b, for_c, for_old_c, for_residual};
    const Index size = size_of(type);
    axis_.strides[which] = rows * cols * size;
    bytes_[which] = axis_.size * axis_.strides[which];
    Byte* const data = platform_.regions[regions[which]] + region_bytes - bytes_[which];
    problem_.operands[which] = random_.one_in(2) ? Matrix{data, cols * size, size, type}
                                                 : Matrix{data, size, rows * size, type};
  }

  void fill_inputs() {
    const Matrix& a = problem_.operands[operand::a];
    const int part = format_of(a.type).bytes;
    const auto put = [part](Byte* p, double value) {
      const float narrow = float(value);
      __builtin_memcpy(p, part == 4 ? static_cast<const void*>(&narrow) : &value, part);
    };
    for (int input = operand::a; input < operand::x; ++input)
      for (Index at = 0; at < bytes_[input]; at += part)
        put(problem_.operands[input].data + at,
            double(random_.between(-(1 << 22), 1 << 22)) * 0x1p-22);
    if (problem_.shape.operation != Op::cholesky) return;
    for (Index matrix = 0; matrix < axis_.size; ++matrix)
      for (Index i = 0; i < problem_.shape.n; ++i)
        put(a.at(i, i) + matrix * axis_.strides[operand::a], 2 * double(problem_.shape.n));
  }

  LinalgOutcome compute() {
    Settings settings{.threads = static_cast<int>(random_.between(1, 3)), .strict = true};
    settings.knobs.parallel_threshold = 0;
    settings.knobs.par_mnk_per_worker = 1;
    LoneWorker lone;
    Executor& executor = platform_.threads ? *platform_.threads : lone;
    RegionScratch products(platform_.regions[for_scratch]), own(platform_.regions[for_codes]),
        copies(platform_.regions[for_packed]);
    const auto product = [&](const Problem& p) {
      return multiply(p, machine_, settings, products, executor);
    };
    const CompositeHost host{machine_, settings, executor, own, product};
    return fits_lanes(problem_.shape) ? run_in_lanes(problem_, host)
                                      : run_by_recursion(problem_, {0, axis_.size}, host, copies);
  }

  const Platform& platform_;
  const Machine machine_;
  Random random_{0};
  uint64_t digest_ = 0;
  LinalgAxis axis_{};
  LinalgProblem problem_{};
  Index bytes_[operand::count] = {};
};

}  // namespace

bool run_factorisations(const Backend& backend, const Platform& platform) {
  return Factorisations(backend, platform).run();
}

}  // namespace gemmkit::conformance
