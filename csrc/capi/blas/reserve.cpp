#include "capi/blas/reserve.h"

#include <mutex>

#include "call/call.h"

namespace gemmkit::capi::blas {
namespace {

// Its pages take no memory until they are used.
struct StaticArea {
  static constexpr Index size = 9 << 20;  // What the largest symm asks for.
  alignas(cache_line) Byte bytes[size];
};
StaticArea product_area, composite_area;
std::mutex product_turn, composite_turn;

// Tries `usual` first, if there is one. Once it has the area, it keeps it to its own end.
class ReserveScratch final : public Scratch {
 public:
  ReserveScratch(Scratch* usual, StaticArea& area, std::mutex& turn)
      : usual_(usual), area_(area), turn_(turn, std::defer_lock) {}

  Byte* reserve(Index bytes) override {
    Byte* const memory = usual_ ? usual_->reserve(bytes) : nullptr;
    if (memory || bytes > StaticArea::size) return memory;
    if (!turn_) turn_.lock();
    return area_.bytes;
  }

 private:
  Scratch* const usual_;
  StaticArea& area_;
  std::unique_lock<std::mutex> turn_;
};

}  // namespace

Status multiply_in_reserve(const Problem& problem, int strict) {
  ReserveScratch scratch(nullptr, product_area, product_turn);
  runtime::Call call(
      {.threads = 1, .strict = strict, .workspace = &scratch, .has_fixed_scratch = true});
  return call.multiply(problem);
}

Status compose_with_reserve(FunctionRef<Status, const CompositeHost&> operation,
                            const CompositeHost& host) {
  ReserveScratch scratch(&host.scratch, composite_area, composite_turn);
  const auto multiply = [&](const Problem& problem) {
    const Status status = host.multiply(problem);
    return status == Status::out_of_memory ? multiply_in_reserve(problem, host.settings.strict)
                                           : status;
  };
  return operation({host.machine, host.settings, host.executor, scratch, multiply});
}

}  // namespace gemmkit::capi::blas
