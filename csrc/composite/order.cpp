#include "composite/order.h"

namespace gemmkit {
namespace {

constexpr int max_searched = 5;  // 180 orders.
// Writing an element and reading it again takes about as long as so many multiply-adds.
constexpr double element_cost = 8;

double size_of(IndexSet indices, const double* sizes) {
  double product = 1;
  for (; indices; indices &= indices - 1) product *= sizes[__builtin_ctzll(indices)];
  return product;
}

double choose(const IndexSet* factors, int count, IndexSet result, const double* sizes,
              FactorPair& best) {
  double lowest = __builtin_inf();
  best = {0, 1};
  for (int second = 1; second < count; ++second)
    for (int first = 0; first < second; ++first) {
      const IndexSet x = factors[first], y = factors[second];
      const IndexSet kept = (x | y) & needed_after(factors, count, {first, second}, result);
      double cost = size_of(kept, sizes) - size_of(x, sizes) - size_of(y, sizes);
      if (count <= max_searched) {
        IndexSet rest[max_searched] = {kept};
        for (int other = 0, place = 1; other < count; ++other)
          if (other != first && other != second) rest[place++] = factors[other];
        FactorPair later;
        cost = size_of(x | y, sizes) + element_cost * size_of(kept, sizes) +
               (count > 2 ? choose(rest, count - 1, result, sizes, later) : 0);
      }
      if (cost < lowest) lowest = cost, best = {first, second};
    }
  return lowest;
}

}  // namespace

IndexSet needed_after(const IndexSet* factors, int count, FactorPair pair, IndexSet result) {
  for (int other = 0; other < count; ++other)
    if (other != pair.first && other != pair.second) result |= factors[other];
  return result;
}

FactorPair next_pair(const IndexSet* factors, int count, IndexSet result, const double* sizes) {
  FactorPair best{0, 1};
  if (count > 2) choose(factors, count, result, sizes, best);
  return best;
}

}  // namespace gemmkit
