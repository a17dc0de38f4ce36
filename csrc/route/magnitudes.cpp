// A scheme adds elements of different rows and columns before it multiplies them. Small ones would
// drown in large ones, and a NaN would spread.
#include "plan/scheme.h"
#include "route/lines.h"
#include "route/routes.h"

namespace gemmkit {
namespace {

constexpr int max_spread = 5;  // In powers of two, between the peaks of two rows or two columns.

// The least and the greatest exponent among the peak magnitudes of some rows or columns.
struct ExponentRange {
  int16_t least = INT16_MAX, most = 0;

  void add(int exponent) {
    least = min<int16_t>(least, exponent);
    most = max<int16_t>(most, exponent);
  }
  void add(ExponentRange other) {
    least = min(least, other.least);
    most = max(most, other.most);
  }
  bool is_even() const { return most - least <= max_spread; }
};

class MagnitudeScan {
 public:
  MagnitudeScan(const Job& job, const Plan& plan, Byte* scratch, Executor& executor)
      : job_(job), plan_(plan), scratch_(scratch), executor_(executor) {}

  bool suits(const Subproblem& product) const {
    const int a = top_of({*job_.kernels, product.a, job_.m, job_.k});
    const int b = a < limit_ ? top_of({*job_.kernels, product.b, job_.k, job_.n}) : limit_;
    // No sum on the way may overflow where the plain product would not.
    constexpr int headroom = 16;
    const double scale =
        max(max(job_.alpha.real, -job_.alpha.real), max(job_.alpha.imag, -job_.alpha.imag));
    const int alpha = max(int(__builtin_bit_cast(uint64_t, scale) >> 52 & 0x7ff) - 1023, 0);
    return max(max(a, b), a + b + alpha + 64 - __builtin_clzll(job_.k)) + headroom < limit_;
  }

 private:
  // The exponent of the largest magnitude, or `limit_` if some lines are much smaller than others.
  int top_of(const Lines& lines) const {
    const int workers = plan_.schedule.workers;
    const Index element = size_of(job_.kernels->accumulator), parts = job_.kernels->parts;
    const auto peaks_of = [&](Index part) {
      return worker_scratch(plan_, scratch_, int(part)) + layout_.peaks;
    };
    ExponentRange along[max_threads], across;
    for_each_task(executor_, workers, workers, [&](Index part, int worker) {
      CancelPoller poller(executor_, worker);
      Byte *const buffer = worker_scratch(plan_, scratch_, int(part)), *const peaks =
                                                                           peaks_of(part);
      __builtin_memset(peaks, 0, round_up(lines.length, scheme_piece) * element);
      const Span some = part_of(lines.count, 1, workers, part);
      ExponentRange range;
      for (Index line = some.begin; line < some.end && !poller.stops_before(lines.length); ++line) {
        uint64_t peak = 0;
        for (Index j = 0; j < lines.length; j += scheme_piece) {
          const Span piece{j, min(j + scheme_piece, lines.length)};
          peak = max(peak, passes_.raise_peaks(lines.read(line, piece, buffer),
                                               piece.size() * parts, peaks + j * element));
        }
        range.add(int(peak >> fraction_bits_));
      }
      along[part] = range;
    });
    for (int part = 1; part < workers; ++part) {
      along[0].add(along[part]);
      passes_.raise_peaks(peaks_of(part), lines.length * parts, peaks_of(0));
    }
    for (Index j = 0; j < lines.length; ++j) {
      const Byte* peak = peaks_of(0) + j * element;
      across.add(max(exponent_at(peak), exponent_at(peak + element - size_)));
    }
    return along[0].is_even() && across.is_even() ? across.most - (limit_ - 1) : limit_;
  }

  int exponent_at(const Byte* p) const {
    uint32_t single = 0;
    uint64_t wide = 0;
    size_ == 4 ? __builtin_memcpy(&single, p, 4) : __builtin_memcpy(&wide, p, 8);
    return int((single | wide) >> fraction_bits_);
  }

  const Job& job_;
  const Plan& plan_;
  Byte* const scratch_;
  Executor& executor_;
  const SchemeLayout layout_{job_, plan_};
  const SchemeKernels& passes_ = job_.table->schemes[static_cast<int>(job_.family)];
  const Index size_ = size_of(layout_.real.accumulator);
  const int fraction_bits_ = size_ == 4 ? 23 : 52, limit_ = size_ == 4 ? 128 : 1024;
};

}  // namespace

bool is_safe_for_fast_math(const Job& job, const Plan& plan, const Subproblem& product,
                           Byte* scratch, Executor& executor) {
  return job.kernels->is_exact || MagnitudeScan(job, plan, scratch, executor).suits(product);
}

}  // namespace gemmkit
